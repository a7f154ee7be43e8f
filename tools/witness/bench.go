package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weft/weft/internal/witness"
)

func (c *command) bench(args []string) int {
	flags := c.flags("witness bench")
	flags.BoolVar(&c.list, "list", false, "print the benchmarks")
	budget := flags.Duration("time", 25*time.Millisecond, "how long to time each benchmark")
	if !c.parse(flags, args) {
		return exitUsage
	}
	names := witness.BenchmarkNames(c.selection)
	if len(names) == 0 {
		fmt.Fprintln(c.stderr, "SKIP: no benchmark matches; `witness bench -list` names them")
		return exitSkip
	}
	if c.list {
		fmt.Fprintln(c.stdout, strings.Join(names, "\n"))
		return exitPass
	}
	targets, status := c.open()
	if targets == nil {
		return status
	}
	if targets[0].Info.Emulated {
		fmt.Fprintln(c.stderr, "SKIP: the emulator's speed says nothing about a GPU")
		return exitSkip
	}
	result := struct {
		Device     device                `json:"device"`
		Ceiling    witness.Ceiling       `json:"ceiling"`
		Benchmarks []witness.Measurement `json:"benchmarks"`
	}{Device: describe(targets[0]), Ceiling: targets[0].Ceiling(*budget)}

	text := c.stdout
	if c.json {
		text = io.Discard
	}
	fmt.Fprintf(text, "%v\nceilings: %.0f GB/s and %.3g TFLOP/s, from %s\n", result.Device, result.Ceiling.GBps, result.Ceiling.TFLOPs, result.Ceiling.Source)
	for m := range targets[0].Bench(c.selection, *budget) {
		result.Benchmarks = append(result.Benchmarks, m)
		if m.Error != "" {
			status = exitFail
		}
		fmt.Fprintf(text, "%-60s %s\n", m.Name, speed(m, result.Ceiling))
	}
	if c.json && !c.printJSON(result) {
		return exitFail
	}
	return status
}

// speed gives the rate that is nearer to its ceiling, since that one bounds the op.
func speed(m witness.Measurement, ceiling witness.Ceiling) string {
	if m.Error != "" {
		return "FAIL: " + m.Error
	}
	rate, unit, limit := m.GBps, "GB/s", ceiling.GBps
	if m.TFLOPs*ceiling.GBps > m.GBps*ceiling.TFLOPs {
		rate, unit, limit = m.TFLOPs, "TFLOP/s", ceiling.TFLOPs
	}
	return fmt.Sprintf("%10.2f µs %8.4g %-7s %3.0f%%", m.Micros, rate, unit, 100*rate/limit)
}

package runner

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"

	"github.com/weft/weft/tools/internal/witness"
)

// caseRunner runs cases, which it knows by their places in one list.
type caseRunner interface {
	Run(places []int) iter.Seq[witness.Result]
	Close()
}

type inProcess struct {
	cases  []witness.Case
	runner witness.Runner
}

func (p *inProcess) Run(places []int) iter.Seq[witness.Result] {
	return func(yield func(witness.Result) bool) {
		for _, place := range places {
			if !yield(p.runner.Run(p.cases[place])) {
				return
			}
		}
	}
}

func (p *inProcess) Close() { p.runner.Close() }

// The emulator runs one block at a time in a process, so more cores take more processes. A worker is
// this program with the same arguments, which give it the same list of cases, and with workerFlag. It
// reads places in that list from its input, and answers each with a Result in JSON.
const workerFlag = "worker"

func (c *command) serve(cases []witness.Case) int {
	var runner witness.Runner
	defer runner.Close()
	for requests := json.NewDecoder(os.Stdin); ; {
		var place uint
		if requests.Decode(&place) != nil {
			return exitPass
		}
		if place >= uint(len(cases)) {
			fmt.Fprintf(c.stderr, "witness: asked for case %d of %d\n", place, len(cases))
			return exitUsage
		}
		if !c.printJSON(runner.Run(cases[place])) {
			return exitFail
		}
	}
}

type workers struct {
	cases []witness.Case
	all   []*worker
}

func newWorkers(cases []witness.Case, count int, args []string, stderr io.Writer) *workers {
	ws := &workers{cases: cases}
	for range count {
		ws.all = append(ws.all, &worker{args: append([]string{"-" + workerFlag}, args...), stderr: stderr})
	}
	return ws
}

// Run gives the results as they come, which may not be the order of the places.
func (ws *workers) Run(places []int) iter.Seq[witness.Result] {
	return func(yield func(witness.Result) bool) {
		results := make(chan witness.Result, len(places))
		var taken atomic.Int64
		var running sync.WaitGroup
		for _, w := range ws.all {
			running.Go(func() {
				for i := int(taken.Add(1)) - 1; i < len(places); i = int(taken.Add(1)) - 1 {
					results <- w.run(places[i], ws.cases[places[i]])
				}
			})
		}
		for range places {
			if !yield(<-results) {
				break
			}
		}
		taken.Store(int64(len(places)))
		running.Wait()
	}
}

func (ws *workers) Close() {
	for _, w := range ws.all {
		_ = w.stop() // every result has arrived
	}
}

// worker is a process that starts when it is first needed, and again after a crash.
type worker struct {
	args   []string
	stderr io.Writer

	process  *exec.Cmd
	requests io.WriteCloser
	results  *json.Decoder
}

func (w *worker) run(place int, c witness.Case) (result witness.Result) {
	var err error
	if w.process == nil {
		err = w.start()
	}
	if err == nil {
		_, err = fmt.Fprintln(w.requests, place)
	}
	if err == nil {
		err = w.results.Decode(&result)
	}
	if err != nil {
		detail := fmt.Sprintf("its process gave no result: %q", errors.Join(err, w.stop()))
		return witness.Result{Status: witness.Fail, Family: c.Family, Name: c.Name, Detail: detail}
	}
	return result
}

func (w *worker) start() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	process := exec.Command(program, w.args...)
	process.Stderr = w.stderr
	requests, err := process.StdinPipe()
	if err != nil {
		return err
	}
	results, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return err
	}
	w.process, w.requests, w.results = process, requests, json.NewDecoder(results)
	return nil
}

func (w *worker) stop() error {
	process := w.process
	if w.process = nil; process == nil {
		return nil
	}
	return errors.Join(w.requests.Close(), process.Wait())
}

package main

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/weft/weft/llm"
)

// profile is one step, split by kernel.
type profile struct {
	Rows    int          `json:"rows"`
	TotalUS float64      `json:"total_us"`
	Kernels []kernelTime `json:"kernels"`
}

type kernelTime struct {
	Name    string  `json:"name"`
	Count   int     `json:"count"`
	TotalUS float64 `json:"total_us"`
	MeanUS  float64 `json:"mean_us"`
}

// addProfile does work with the profiler on, if it was asked for. Of the steps that match and
// have the most rows, it keeps the one with the median time.
func (b *benchmark) addProfile(r *benchResult, matches func(llm.StepProfile) bool, work func() error) error {
	if !b.profile {
		return nil
	}
	var mu sync.Mutex
	var steps []*profile
	b.model.SetProfiler(func(p llm.StepProfile) {
		mu.Lock()
		defer mu.Unlock()
		if matches(p) {
			steps = append(steps, sumByName(p))
		}
	})
	err := work()
	b.model.SetProfiler(nil)
	mu.Lock()
	defer mu.Unlock()
	if len(steps) > 0 {
		rows := slices.MaxFunc(steps, func(a, b *profile) int { return a.Rows - b.Rows }).Rows
		steps = slices.DeleteFunc(steps, func(p *profile) bool { return p.Rows < rows })
		slices.SortFunc(steps, func(a, b *profile) int { return cmp.Compare(a.TotalUS, b.TotalUS) })
		r.Profile = steps[len(steps)/2]
	}
	return err
}

func sumByName(step llm.StepProfile) *profile {
	p := &profile{Rows: step.Rows}
	for _, timing := range step.Timings {
		i := slices.IndexFunc(p.Kernels, func(k kernelTime) bool { return k.Name == timing.Name })
		if i < 0 {
			i, p.Kernels = len(p.Kernels), append(p.Kernels, kernelTime{Name: timing.Name})
		}
		k, us := &p.Kernels[i], timing.Duration.Seconds()*1e6
		k.Count++
		k.TotalUS += us
		k.MeanUS = k.TotalUS / float64(k.Count)
		p.TotalUS += us
	}
	slices.SortStableFunc(p.Kernels, func(a, b kernelTime) int { return cmp.Compare(b.TotalUS, a.TotalUS) })
	return p
}

func (p *profile) text() string {
	if p == nil {
		return ""
	}
	text := fmt.Sprintf("    %6s %11s %10s %6s  a step of %d rows: %.1f µs\n", "count", "total µs", "mean µs", "share", p.Rows, p.TotalUS)
	for _, k := range p.Kernels {
		text += fmt.Sprintf("    %6d %11.1f %10.2f %5.1f%%  %s\n", k.Count, k.TotalUS, k.MeanUS, 100*k.TotalUS/max(p.TotalUS, 1e-3), k.Name)
	}
	return text
}

package engine

import (
	"slices"
	"testing"

	"github.com/weft/weft/llm/internal/sample"
)

// Prompts, choices, repeats, penalties and log-probabilities come and go, beside one answer that outlasts them.
func TestEveryKindOfStepIsQueuedAhead(t *testing.T) {
	limits := roomy
	limits.CacheBytes = 1000
	requests := []Request{{Prompt: prompt(9, 3), MaxTokens: 500}}
	for i := range 24 {
		r := Request{Prompt: prompt(i%3, 1+i%4*50), MaxTokens: 1 + i%9, Choices: i % 3, StopIDs: []int32{1, 2, 3}, PromptLogprobs: i == 5}
		if i%5 == 0 {
			r.Penalties, r.Logprobs = sample.Penalties{Presence: 1}, true
		}
		requests = append(requests, r)
	}
	r, executor := startHashing(t, denseNeeds, limits)
	for _, job := range r.submitAll(t, requests) {
		answers(t, job)
	}
	r.Close()
	// Only to take a place from one job's choices for another does a step land first.
	if s := r.Stats(); s.Steps != 500 || s.CachedTokens == 0 || int64(executor.idleLaunches) > 1+s.Preemptions {
		t.Errorf("%d steps found the device idle: %+v", executor.idleLaunches, s)
	}
}

// rowsOfSteps notes the size of each step.
type rowsOfSteps struct {
	Executor
	rows []int
}

func (r *rowsOfSteps) Launch(plan *Plan) error {
	r.rows = append(r.rows, plan.rows())
	return r.Executor.Launch(plan)
}

func TestFullStepsAreWholeTilesAndNoRowIsWasted(t *testing.T) {
	limits := Limits{Context: 512, CacheBytes: 1000, Batch: 100, Queue: 100, Chunk: 256, SharedChunk: 200, LogitRows: 100, Tile: 128, RunAhead: true}
	layout := hashingCosts(denseNeeds).Layout(limits.CacheBytes, limits.Context, 0)
	steps := &rowsOfSteps{Executor: newHashing(layout)}
	r, wanted := start(t, steps, layout, limits), 0
	var requests []Request
	for i := range 60 {
		requests = append(requests, Request{Prompt: prompt(i, 70+i), MaxTokens: 10})
		wanted += 70 + i + 9
	}
	for _, job := range r.submitAll(t, requests) {
		answer(t, job)
	}
	r.Close()
	total := 0
	for _, rows := range steps.rows {
		total += rows
	}
	if total != wanted || slices.ContainsFunc(steps.rows[1:20], func(rows int) bool { return rows != 256 }) {
		t.Errorf("the steps have %v rows, which should come to %d", steps.rows, wanted)
	}
}

// The queue refills the batch as answers end, one every few steps. Prompts taken whole would use 75% of the tiles' rows.
func TestPromptsFillTheLastTileOfALargeBatch(t *testing.T) {
	const batch, length = 313, 1000
	limits := Limits{Context: 2048, CacheBytes: 8000, Batch: batch, Queue: 1000, Chunk: 4096, SharedChunk: 2048, LogitRows: batch, Tile: 256, RunAhead: true}
	layout := hashingCosts(denseNeeds).Layout(limits.CacheBytes, limits.Context, 0)
	steps := &rowsOfSteps{Executor: newHashing(layout)}
	r := start(t, steps, layout, limits)
	var requests []Request
	for i := range batch {
		requests = append(requests, Request{Prompt: []int32{1}, MaxTokens: 1 + i*length/batch})
	}
	for i := range batch {
		requests = append(requests, Request{Prompt: prompt(i, length), MaxTokens: length})
	}
	answer(t, r.submitAll(t, requests)[batch/8]) // it lasts length/8 steps
	r.Close()
	var used, multiplied int
	for _, rows := range steps.rows[10 : length/8] {
		used, multiplied = used+rows, multiplied+roundUp(rows, limits.Tile)
	}
	if share := float64(used) / float64(multiplied); share < 0.95 {
		t.Errorf("%.0f%% of the tiles' rows are used: %v", 100*share, steps.rows[10:50])
	}
}

func TestOnlyAShortBacklogBehindALargeBatchIsSpread(t *testing.T) {
	for _, c := range []struct{ tile, rows, backlog, want int }{
		{256, 313, 1000, 768},
		{256, 313, 100, 512},
		{256, 500, 40, 768}, // a short prompt is not cut to fit 12 rows
		{256, 313, 1735, 2048},
		{256, 2000, 20, 2048},
		{256, 256, 1000, 2048},
		{0, 313, 1000, 2048},
	} {
		if got := (Limits{Tile: c.tile}).spreadRows(c.rows, c.backlog, 2048); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestNewcomersLeaveRoomForAnswersLikeTheLast(t *testing.T) {
	limits := roomy
	limits.Batch, limits.LogitRows, limits.CacheBytes = 100, 100, 200
	r, _ := startHashing(t, denseNeeds, limits)
	var preemptions, steps [2]int64
	for wave := range 2 {
		var requests []Request
		for i := range 100 {
			requests = append(requests, Request{Prompt: prompt(100*wave+i, 60), MaxTokens: 300})
		}
		before := r.Stats()
		for _, job := range r.submitAll(t, requests) {
			answer(t, job)
		}
		after := r.Stats()
		preemptions[wave], steps[wave] = after.Preemptions-before.Preemptions, after.Steps-before.Steps
	}
	if preemptions[0] < 10 || preemptions[1] > preemptions[0]/5 || steps[1] > steps[0]*4/3 {
		t.Errorf("knowing no answer and then knowing some, there were %v preemptions in %v steps", preemptions, steps)
	}
}

func TestALargeStepIsRecordedOnlyIfItRecurs(t *testing.T) {
	const sequences = fewRows + 8
	limits := roomy
	limits.Batch, limits.LogitRows, limits.Chunk, limits.SharedChunk = sequences, sequences, 512, 512
	m := load(t, fastBackend(), "")
	executor := m.executor(t, limits)
	r := start(t, executor, m.layout(limits), limits)
	var requests []Request
	for i := range sequences { // eight end one at a time, and then the rest together
		requests = append(requests, Request{Prompt: []int32{1, 2}, MaxTokens: 10 + min(i, 8)})
	}
	job, err := r.Submit(requests...)
	check(t, err)
	answers(t, job)
	r.Close()
	var recorded []int
	for _, p := range executor.(*deviceExecutor).recorded {
		recorded = append(recorded, p.decodeRows)
	}
	if want := []int{sequences, fewRows}; !slices.Equal(recorded, want) {
		t.Errorf("steps of %v rows were recorded, want %v", recorded, want)
	}
}

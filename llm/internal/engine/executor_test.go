package engine

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
)

// mirrored runs every plan on a second device too, which must draw the same ids.
type mirrored struct {
	Executor
	second Executor
}

func (m mirrored) Launch(plan *Plan) error {
	return errors.Join(m.Executor.Launch(plan), m.second.Launch(plan))
}

func (m mirrored) Wait(plan *Plan) ([]int32, error) {
	ids, err := m.Executor.Wait(plan)
	others, otherErr := m.second.Wait(plan)
	if !slices.Equal(ids, others) {
		return nil, fmt.Errorf("one device drew %v, and the other %v", ids, others)
	}
	return ids, errors.Join(err, otherErr)
}

func TestOnePlanServesTwoDevices(t *testing.T) {
	first, second := load(t, "cpu", "gemma3"), load(t, "cpu", "gemma3")
	requests := mixedRequests(16)
	both := mirrored{Executor: first.executor(t, roomy), second: second.executor(t, roomy)}
	start(t, both, first.layout(roomy), roomy).wantAnswers(t, requests, plainAnswers(t, first, requests))
}

// slotReader is a network whose logits are the values in its sequence's slot.
type slotReader struct {
	slot   nn.Slot
	states *weft.Tensor
}

func (r *slotReader) Body(p *nn.Pass) {
	slot := p.Slot(r.slot)
	states, owned := slot.States, slot.Slots
	r.states = states
	p.Do(func(o *weft.Ops) error { return o.Gather(p.Rows(nn.Residual), states, owned) })
}

func (r *slotReader) Head(p *nn.Pass, logits *weft.Tensor) {
	p.Do(func(o *weft.Ops) error { return o.Add(logits, p.Rows(nn.Residual), p.Rows(nn.Residual)) })
}

func TestEachSequenceKeepsASlotOfItsOwn(t *testing.T) {
	const slots = 4
	device, err := weft.Open(weft.Options{Backend: fastBackend()})
	check(t, err)
	t.Cleanup(func() { check(t, device.Close()) })
	reader := &slotReader{}
	model := nn.Build(&checkpoint.Loader{}, &config.Decoder{Hidden: slots, Vocab: slots}, func(b *nn.Builder) nn.Network {
		reader.slot = b.Slot(slots)
		return reader
	})
	limits := roomy
	limits.Batch = slots
	r := loaded{Model: model, device: device}.start(t, limits)
	request := Request{Prompt: []int32{0}, MaxTokens: 200}
	answer(t, r.submit(t, request))
	// Slot n now makes its sequence say n.
	check(t, reader.states.WriteFloats([]float32{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}))

	var firstBatch []int32
	for i, seq := range r.submitAll(t, slices.Repeat([]Request{request}, 3*slots)) {
		said := slices.Compact(answer(t, seq))
		if len(said) != 1 {
			t.Fatalf("request %d went through the slots %v", i, said)
		}
		if i < slots {
			firstBatch = append(firstBatch, said[0])
		}
	}
	if slices.Sort(firstBatch); !slices.Equal(firstBatch, []int32{0, 1, 2, 3}) {
		t.Errorf("requests that ran together had the slots %v", firstBatch)
	}
}

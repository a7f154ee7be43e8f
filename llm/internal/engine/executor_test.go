package engine

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

// mirrored runs every plan on a second device too, which must draw the same ids.
type mirrored struct {
	Executor
	second Executor
}

func (m mirrored) Launch(plan *Plan) error {
	return errors.Join(m.Executor.Launch(plan), m.second.Launch(plan))
}

func (m mirrored) Draw(plan *Plan) error {
	return errors.Join(m.Executor.Draw(plan), m.second.Draw(plan))
}

func (m mirrored) Wait(plan *Plan) (Drawn, error) {
	drawn, err := m.Executor.Wait(plan)
	other, otherErr := m.second.Wait(plan)
	if !slices.Equal(drawn.IDs, other.IDs) {
		return drawn, fmt.Errorf("one device drew %v, and the other %v", drawn.IDs, other.IDs)
	}
	return drawn, errors.Join(err, otherErr)
}

func TestOnePlanServesTwoDevices(t *testing.T) {
	first, second := load(t, "cpu", "gemma3"), load(t, "cpu", "gemma3")
	requests := mixedRequests(16)
	both := mirrored{Executor: first.executor(t, roomy), second: second.executor(t, roomy)}
	start(t, both, first.layout(roomy), roomy).wantAnswers(t, requests, plainAnswers(t, first, requests))
}

package witness

import (
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/weft/weft"
)

// Status is the outcome of a case. A skip is never a pass.
type Status string

// The outcomes.
const (
	Pass Status = "PASS"
	Fail Status = "FAIL"
	Skip Status = "SKIP"
)

// Result is what one case showed.
type Result struct {
	Status  Status  `json:"status"`
	Family  string  `json:"family"`
	Name    string  `json:"name"`  // "witness/case", then "@variant" if there is one
	Error   float64 `json:"error"` // relative L2 against cpuref; always finite, so that it can be JSON
	Cosine  float64 `json:"cosine"`
	Floor   float64 `json:"floor"`
	Detail  string  `json:"detail,omitempty"`
	Seconds float64 `json:"seconds"`
}

// Run runs the selected cases one after another. They share a device, so that each meets the
// working space that the last one left.
func (t *Target) Run(s Selection) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		session := &session{target: t}
		defer session.close()
		for _, w := range s.witnesses() {
			for _, c := range w.cases() {
				name := t.label(w, c.name)
				if c.tier > s.lastTier(t) || !s.matches(name) {
					continue
				}
				result := session.try(w, c.name, c.body)
				if result.Name = name; !yield(result) {
					return
				}
			}
		}
	}
}

func (t *Target) label(w Witness, name string) string {
	if t.Variant != "" {
		name += "@" + t.Variant
	}
	return w.Name + "/" + name
}

// session is a device that is opened again after a fault.
type session struct {
	target *Target
	dev    *weft.Device
}

func (s *session) close() {
	_ = s.dev.Close() // every case ends with a Sync, which has reported any fault
	s.dev = nil
}

func (s *session) try(w Witness, name string, body func(*trial)) Result {
	if s.dev == nil {
		var err error
		if s.dev, err = s.target.open(); err != nil {
			return Result{Status: Skip, Family: w.Family, Detail: "the device did not open: " + err.Error()}
		}
	}
	start := time.Now()
	t := newTrial(s.target, s.dev, w.Name, name)
	err := t.attempt(body)
	result := Result{Status: Pass, Family: w.Family, Error: t.worst, Cosine: t.cosine, Floor: t.floor}
	if err != nil {
		t.fail("%v", err)
	}
	if errors.Is(err, weft.ErrOutOfMemory) && len(t.failures) == 1 {
		result.Status = Skip
	} else if len(t.failures) > 0 {
		result.Status = Fail
	}
	if errors.Is(err, weft.ErrDevice) {
		s.close()
	}
	result.Detail = strings.Join(strings.Fields(strings.Join(t.failures, "; ")), " ")
	result.Seconds = time.Since(start).Seconds()
	return result
}

package grammar

import (
	"errors"
	"testing"
)

func IsEmpty(e *Expr) (bool, error)              { return new(Examiner).IsEmpty(e) }
func Matches(e *Expr, text string) (bool, error) { return new(Examiner).Matches(e, text) }

func TestQuestionsShareOneAllowance(t *testing.T) {
	var x Examiner
	must(x.Matches(Text("a"), "a"))
	x.worker.limit = 1000
	for n := range x.worker.limit {
		if _, err := x.IsEmpty(And(MultipleOf(uint32(n+2)), Repeat(Text("1"), 1, 3))); errors.Is(err, ErrLimit) && n > 0 {
			return
		}
	}
	t.Error("a thousand questions took no more than a thousand steps")
}

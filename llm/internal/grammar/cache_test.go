package grammar

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/weft/weft/tools/modeltest"
)

func TestRefusedGrammars(t *testing.T) {
	m := newModel()
	left, never := Rule(), Rule()
	left.Define(Or(Text("a"), Seq(Optional(Text("b")), left, Text("c"))))
	never.Define(Seq(Text("a"), never))
	for words, e := range map[string]*Expr{
		"not defined": Seq(Text("a"), Rule()), "its own start": left, "no text can match": never, "not regular": And(Token(special), Text("a")),
	} {
		_, err := m.compile(e)
		modeltest.WantError(t, err, words)
	}
	_, err := Matches(left, "a")
	modeltest.WantError(t, err, "not regular")
}

func TestLimits(t *testing.T) {
	m := newModel()
	long := func(e *Expr, n int) *Expr { return Seq(slices.Repeat([]*Expr{e}, n)...) }
	var wide []*Expr
	for i := range 501 {
		wide = append(wide, long(Text(fmt.Sprint(i)), maxNodes/500))
	}
	for words, e := range map[string]*Expr{"500000 nodes": Or(wide...), "deep": long(Text("a"), maxDepth+3)} {
		_, err := m.compile(e)
		if modeltest.WantError(t, err, words); !errors.Is(err, ErrLimit) {
			t.Error(err)
		}
	}
	// To see that this is empty takes 2^30 states.
	_, err := IsEmpty(And(pattern(`[ab]*a[ab]{30}`), pattern(`[ab]*b[ab]{30}`)))
	if modeltest.WantError(t, err, "steps"); !errors.Is(err, ErrLimit) {
		t.Error(err)
	}
}

func TestCacheKeepsTheLatest(t *testing.T) {
	m, builds := newModel(), ""
	m.limit = 2 * must(m.Get("z", func() (*Expr, error) { return Text("z"), nil })).bytes
	for _, key := range strings.Split("abacab", "") {
		g := must(m.Get(key, func() (*Expr, error) {
			builds += key
			return Text(key), nil
		}))
		if g.Key() != key || !must(Matches(g.Expr(), key)) {
			t.Errorf("%s has another's grammar", key)
		}
	}
	if builds != "abcb" || len(m.entries) != 2 {
		t.Errorf("built %s, and kept %d", builds, len(m.entries))
	}
}

func TestCallersShareOneCompileAndItsError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel()
		for _, want := range []error{errors.New("refused"), nil} {
			var builds atomic.Int32
			gate := make(chan struct{})
			var all sync.WaitGroup
			for range 8 {
				all.Go(func() {
					_, err := m.Get("key", func() (*Expr, error) {
						builds.Add(1)
						<-gate
						return Text("a"), want
					})
					if !errors.Is(err, want) {
						t.Errorf("got %v, want %v", err, want)
					}
				})
			}
			synctest.Wait()
			close(gate)
			if all.Wait(); builds.Load() != 1 {
				t.Errorf("%d builds", builds.Load())
			}
		}
	})
}

func TestFewCompilesRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel()
		must(m.Get("kept", func() (*Expr, error) { return Text("a"), nil }))
		var builds atomic.Int32
		gate := make(chan struct{})
		slow := func() (*Expr, error) {
			builds.Add(1)
			<-gate
			return Text("a"), nil
		}
		var all sync.WaitGroup
		for i := range cap(m.turns) + 1 {
			all.Go(func() { must(m.Get(fmt.Sprint(i), slow)) })
			synctest.Wait()
		}
		if n := int(builds.Load()); n != cap(m.turns) || n > maxCompiles {
			t.Errorf("%d compiles run", builds.Load())
		}

		must(m.Get("kept", slow))
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for _, key := range []string{"0", "new"} { // one that is being compiled, and one that needs a turn
			if _, err := m.WithContext(ended).Get(key, slow); !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v", key, err)
			}
		}
		close(gate)
		all.Wait()
	})
}

// Matchers that share a table, which is replaced under them, get the masks of one that is alone.
func TestSharing(t *testing.T) {
	e := listOf("[", Or(anyValue(), quoted(And(pattern(`\w+`), Repeat(stringChar, 2, 50)))), "]", 1000)
	walk := func(m model, seed uint64) (masks string) {
		at, r := m.start(e), rand.New(rand.NewPCG(seed, 5))
		for range 40 {
			allowed := m.allowed(at)
			masks += fmt.Sprint(len(allowed), at.Take(pick(r, allowed...)))
		}
		return masks
	}
	alone, shared := newModel(wordy()...), newModel(wordy()...)
	shared.automaton.limit = 20_000
	oldest := shared.automaton.current()
	got := make([]string, 8)
	var all sync.WaitGroup
	for i := range got {
		all.Go(func() { got[i] = walk(shared, uint64(i/2)) })
	}
	all.Wait()
	for i := range got {
		if want := walk(alone, uint64(i/2)); got[i] != want {
			t.Errorf("walk %d: got %s, want %s", i, got[i], want)
		}
	}
	if shared.automaton.current() == oldest {
		t.Error("the table was never replaced")
	}
}

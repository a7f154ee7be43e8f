package grammar

import (
	"container/list"
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/weft/weft/tokenizer"
)

// ErrEmpty is the error for a grammar that matches nothing.
var ErrEmpty = errors.New("no text can match")

// A Cache compiles grammars for one model, and keeps the latest within a bound on memory. It is safe for concurrent use.
type Cache struct {
	*store
	ctx context.Context // ends a wait in Get
}

// A store is what the views of a Cache share.
type store struct {
	vocabulary *vocabulary
	automaton  *automaton
	turns      chan struct{} // holds a value for each compile in progress

	mu           sync.Mutex
	entries      map[string]*entry
	recent       list.List // of *Grammar, the last used first
	bytes, limit int
}

// An entry is a grammar that is kept, or is being compiled.
type entry struct {
	done    chan struct{} // closed once grammar or err is set
	grammar *Grammar
	err     error
	place   *list.Element // in recent; nil until it is kept
}

// NewCache indexes a vocabulary. size is the number of the model's logits, and ends are the tokens that end an answer.
func NewCache(tok *tokenizer.Tokenizer, size int, ends []int32) *Cache {
	turns := make(chan struct{}, min(maxCompiles, runtime.GOMAXPROCS(0))) // more would only stretch each
	return &Cache{ctx: context.Background(), store: &store{
		vocabulary: newVocabulary(tok, size, ends), automaton: newAutomaton(), turns: turns,
		entries: map[string]*entry{}, limit: maxGrammarBytes,
	}}
}

// WithContext returns a view of the cache whose Get waits only until ctx ends. A compile that has begun runs to its end.
func (c *Cache) WithContext(ctx context.Context) *Cache { return &Cache{store: c.store, ctx: ctx} }

// Get returns the grammar that is kept under a key, or else compiles what build returns. A grammar that matches nothing
// is an error. An error goes to all who were waiting for that key, but is not kept.
//
// Only a few compiles run at once, which bounds their memory. So build must not call Get.
func (c *Cache) Get(key string, build func() (*Expr, error)) (*Grammar, error) {
	e := c.find(key)
	if e == nil {
		select {
		case c.turns <- struct{}{}:
			e = c.fill(key, build)
		case <-c.ctx.Done():
			return nil, c.ctx.Err()
		}
	}
	select {
	case <-e.done:
		return e.grammar, e.err
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}

// find returns a key's entry, or nil.
func (c *store) find(key string) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e != nil && e.place != nil {
		c.recent.MoveToFront(e.place)
	}
	return e
}

// fill compiles a key's entry, unless another caller has made one meanwhile, and gives up the caller's turn.
func (c *store) fill(key string, build func() (*Expr, error)) *entry {
	defer func() { <-c.turns }()
	e, isNew := c.claim(key)
	if !isNew {
		return e
	}
	defer c.settle(key, e)
	e.err = errors.New("the compile panicked") // for those who wait, should it do so
	if expr, err := build(); err != nil {
		e.err = err
	} else {
		e.grammar, e.err = c.compile(key, expr)
	}
	return e
}

func (c *store) claim(key string) (e *entry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e = c.entries[key]; e != nil {
		return e, false
	}
	e = &entry{done: make(chan struct{})}
	c.entries[key] = e
	return e, true
}

// settle ends a compile, and keeps its grammar if there is one.
func (c *store) settle(key string, e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(e.done)
	if e.grammar == nil {
		delete(c.entries, key)
		return
	}
	e.place = c.recent.PushFront(e.grammar)
	for c.bytes += e.grammar.bytes; c.bytes > c.limit && c.recent.Len() > 1; {
		old := c.recent.Remove(c.recent.Back()).(*Grammar)
		delete(c.entries, old.key)
		c.bytes -= old.bytes
	}
}

func (c *store) compile(key string, e *Expr) (g *Grammar, err error) {
	defer catch(&err)
	w := c.automaton.worker(maxCompileSteps)
	root, bytes := w.compile(e, c.vocabulary)
	if root == nothing {
		return nil, ErrEmpty
	}
	w.keep(bytes) // the states will hold on to the expression
	// The first mask is worked out here, where a failure is a refusal and no other sequence waits.
	if _, err := c.maskOf(root, false); err != nil {
		return nil, err
	}
	const entryBytes = 256
	return &Grammar{cache: c, key: key, expr: e, root: root, bytes: entryBytes + len(key) + bytes}, nil
}

// A Grammar is a compiled expression. It is safe for concurrent use, and its matchers share what they work out.
type Grammar struct {
	cache      *store
	key        string
	expr, root *Expr // as given, and as compiled
	bytes      int
}

// Key returns the key that the grammar was compiled under.
func (g *Grammar) Key() string { return g.key }

// Expr returns the expression that was compiled, to build a larger one from.
func (g *Grammar) Expr() *Expr { return g.expr }

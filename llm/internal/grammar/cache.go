package grammar

import (
	"container/list"
	"errors"
	"sync"

	"github.com/weft/weft/tokenizer"
)

// ErrEmpty is the error for a grammar that matches nothing.
var ErrEmpty = errors.New("no text can match")

// A Cache compiles grammars for one model, and keeps the latest within a bound on memory. It is safe for concurrent use.
type Cache struct {
	vocabulary *vocabulary
	automaton  *automaton

	mu           sync.Mutex
	compiling    map[string]chan struct{} // closed when the compile ends
	kept         map[string]*list.Element
	recent       list.List // of *Grammar, the last used first
	bytes, limit int
}

// NewCache indexes a vocabulary. size is the number of the model's logits, and ends are the tokens that end an answer.
func NewCache(tok *tokenizer.Tokenizer, size int, ends []int32) *Cache {
	return &Cache{
		vocabulary: newVocabulary(tok, size, ends), automaton: newAutomaton(),
		compiling: map[string]chan struct{}{}, kept: map[string]*list.Element{}, limit: maxGrammarBytes,
	}
}

// Get returns the grammar that is kept under a key, or else compiles what build returns. A grammar that matches nothing
// is an error. Errors are not kept. build may call Get with another key.
func (c *Cache) Get(key string, build func() (*Expr, error)) (g *Grammar, err error) {
	if g = c.findOrClaim(key); g != nil {
		return g, nil
	}
	defer func() { c.release(key, g) }()
	e, err := build()
	if err != nil {
		return nil, err
	}
	return c.compile(key, e)
}

// findOrClaim returns a kept grammar, or nil once it is the caller's turn to compile it.
func (c *Cache) findOrClaim(key string) *Grammar {
	c.mu.Lock()
	defer c.mu.Unlock()
	for done := c.compiling[key]; done != nil; done = c.compiling[key] {
		c.mu.Unlock()
		<-done
		c.mu.Lock()
	}
	if entry := c.kept[key]; entry != nil {
		c.recent.MoveToFront(entry)
		return entry.Value.(*Grammar)
	}
	c.compiling[key] = make(chan struct{})
	return nil
}

// release ends a claim, and keeps the grammar if there is one.
func (c *Cache) release(key string, g *Grammar) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.compiling[key])
	delete(c.compiling, key)
	if g == nil {
		return
	}
	c.kept[key] = c.recent.PushFront(g)
	for c.bytes += g.bytes; c.bytes > c.limit && c.recent.Len() > 1; {
		old := c.recent.Remove(c.recent.Back()).(*Grammar)
		delete(c.kept, old.key)
		c.bytes -= old.bytes
	}
}

func (c *Cache) compile(key string, e *Expr) (g *Grammar, err error) {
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
	cache      *Cache
	key        string
	expr, root *Expr // as given, and as compiled
	bytes      int
}

// Key returns the key that the grammar was compiled under.
func (g *Grammar) Key() string { return g.key }

// Expr returns the expression that was compiled, to build a larger one from.
func (g *Grammar) Expr() *Expr { return g.expr }

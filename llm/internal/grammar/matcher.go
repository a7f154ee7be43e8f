package grammar

import "github.com/weft/weft/tokenizer"

// A Cache compiles grammars for one model, and keeps the latest within a bound on memory. It is safe for concurrent use.
type Cache struct{} // PLACEHOLDER: the whole file

// NewCache indexes a vocabulary. size is the number of the model's logits, and ends are the tokens that end an answer.
func NewCache(tok *tokenizer.Tokenizer, size int, ends []int32) *Cache { return nil }

// Get returns the grammar that is kept under a key, or else compiles what build returns. A grammar that matches nothing
// is an error.
func (c *Cache) Get(key string, build func() (*Expr, error)) (*Grammar, error) { return nil, nil }

// A Grammar is a compiled expression. It is safe for concurrent use, and its matchers share what they work out.
type Grammar struct{}

// Key returns the key that the grammar was compiled under.
func (g *Grammar) Key() string { return "" }

// Expr returns the expression that was compiled, to build a larger one from.
func (g *Grammar) Expr() *Expr { return nil }

// A Matcher is a place in a grammar.
type Matcher struct{}

// Start returns a matcher at the start of the text. opensText says that the decoder will take the space off the first
// token, if the tokenizer is one that does so.
func (g *Grammar) Start(opensText bool) *Matcher { return nil }

// Allow writes the whole mask of the tokens that may come next: bit id%32 of mask[id/32]. After any of them the text can
// still be finished. The ends are among them if the text is complete. It is an engine.Guide's, and always restricts.
func (m *Matcher) Allow(mask []uint32) (restricted bool, err error) { return true, nil }

// Take moves past a token, or fails if it is not allowed.
func (m *Matcher) Take(id int32) error { return nil }

// TakeText moves past text that is given, such as the start of an answer that is continued.
func (m *Matcher) TakeText(text string) error { return nil }

// Complete reports whether the text so far is one of the grammar's.
func (m *Matcher) Complete() bool { return false }

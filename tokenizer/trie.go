package tokenizer

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
)

// A trie finds the tokens that a text starts with, of those that plain text may
// produce. Its nodes are numbered level by level, so a node's children are
// neighbours, and one search of their labels finds the next.
type trie struct {
	labels   []byte  // the byte that leads to a node
	ids      []int32 // the token that ends at a node, or none
	children []int32 // node i's are from children[i] up to children[i+1]
	longest  int     // bytes in a token
}

const trieRoot int32 = 0

// newTrie takes a model's own tokens, which have the first count ids. Those
// that are added after them are matched whole or not at all.
func newTrie(v *vocab, count int) (trie, error) {
	t := trie{labels: []byte{0}}
	tokens, size := make([]string, 0, count), 0
	for id, token := range v.tokens[:count] {
		if token == "" || v.ordinary(token) != int32(id) {
			continue
		}
		if len(token) > maxPieceBytes {
			return t, overLimit(fmt.Sprintf("bytes in token %d", id), len(token), maxPieceBytes)
		}
		tokens, size, t.longest = append(tokens, token), size+len(token), max(t.longest, len(token))
	}
	if size > maxTrieBytes {
		return t, overLimit("bytes of tokens", size, maxTrieBytes)
	}
	slices.Sort(tokens)

	// A node stands for the tokens that share their first depth bytes.
	level, below := [][]string{tokens}, [][]string(nil)
	for depth := 0; len(level) > 0; depth++ {
		for _, group := range level {
			id := none
			if len(group) > 0 && len(group[0]) == depth {
				id, group = v.ids[group[0]], group[1:]
			}
			t.ids, t.children = append(t.ids, id), append(t.children, int32(len(t.labels)))
			for len(group) > 0 {
				label, n := group[0][depth], 1
				for n < len(group) && group[n][depth] == label {
					n++
				}
				t.labels, below, group = append(t.labels, label), append(below, group[:n]), group[n:]
			}
		}
		level, below = below, level[:0]
	}
	t.children = append(t.children, int32(len(t.labels)))
	return t, nil
}

// child returns the node that a byte leads to from another, or none.
func (t *trie) child(node int32, label byte) int32 {
	first := t.children[node]
	i := bytes.IndexByte(t.labels[first:t.children[node+1]], label)
	if i < 0 {
		return none
	}
	return first + int32(i)
}

// find returns the node of the tokens that start with prefix, or none.
func (t *trie) find(prefix string) int32 {
	node := trieRoot
	for i := 0; i < len(prefix) && node != none; i++ {
		node = t.child(node, prefix[i])
	}
	return node
}

// matches yields the size and id of each start of text that leads from a node
// to a token, the shortest first. The node may be none.
func (t *trie) matches(node int32, text string) iter.Seq2[int, int32] {
	return func(yield func(int, int32) bool) {
		for i := 0; i < len(text) && node != none; i++ {
			if node = t.child(node, text[i]); node != none && t.ids[node] != none && !yield(i+1, t.ids[node]) {
				return
			}
		}
	}
}

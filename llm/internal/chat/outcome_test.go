package chat

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

// An outcome is all that a Reader found.
type outcome struct {
	Text, Reasoning string
	Calls           []Call
	InCall          bool
}

func (o *outcome) add(t *testing.T, d Delta) {
	t.Helper()
	o.Text, o.Reasoning = o.Text+d.Text, o.Reasoning+d.Reasoning
	valid := utf8.ValidString(d.Text) && utf8.ValidString(d.Reasoning)
	for _, piece := range d.Calls {
		if piece.Name != "" {
			if piece.ID == "" || slices.ContainsFunc(o.Calls, func(c Call) bool { return c.ID == piece.ID }) {
				t.Fatalf("call %d has id %q", piece.Index, piece.ID)
			}
			o.Calls = append(o.Calls, Call{ID: piece.ID, Name: piece.Name})
		}
		if piece.Index != len(o.Calls)-1 {
			t.Fatalf("a piece of call %d comes during call %d", piece.Index, len(o.Calls)-1)
		}
		o.Calls[piece.Index].Arguments += piece.Arguments
		valid = valid && utf8.ValidString(piece.Arguments)
	}
	if !valid {
		t.Fatalf("%+v is not valid UTF-8", d)
	}
}

func (o *outcome) finish(t *testing.T, reader *Reader, ended bool) outcome {
	t.Helper()
	last, inCall := reader.Finish(ended)
	o.add(t, last)
	o.InCall = inCall
	for i := range o.Calls {
		o.Calls[i].ID = ""
	}
	return *o
}

func read(t *testing.T, reply *Reply, ids []int32, ended bool) outcome {
	t.Helper()
	var o outcome
	reader := reply.NewReader()
	for _, id := range ids {
		o.add(t, reader.Next(id))
	}
	return o.finish(t, reader, ended)
}

// spelt returns some tokens as a parser reads them.
func spelt(reply *Reply, ids []int32) (text []byte) {
	for _, id := range ids {
		if marker, ok := reply.specials[id]; ok {
			text = append(text, marker...)
		} else if !reply.vocabulary.isSpecial(id) {
			text = append(text, reply.vocabulary.Bytes(id)...)
		}
	}
	return text
}

// readSplit reads such a text as if its first n bytes were one token, and the rest another.
func readSplit(t *testing.T, reply *Reply, text []byte, n int) outcome {
	t.Helper()
	for n = min(n, len(text)); n < len(text) && !utf8.RuneStart(text[n]); {
		n++
	}
	for _, marker := range reply.specials { // which are never split
		if at := strings.LastIndex(string(text[:min(n+len(marker)-1, len(text))]), marker); at >= 0 && at+len(marker) > n {
			n = at
		}
	}
	var o outcome
	reader := reply.NewReader()
	for _, piece := range [][]byte{text[:n], text[n:]} {
		reader.parser.read(string(piece))
		o.add(t, reader.parser.out.take())
	}
	return o.finish(t, reader, true)
}

// same compares arguments as values if they are JSON.
func (o outcome) same(other outcome) bool {
	return o.Text == other.Text && o.Reasoning == other.Reasoning && o.InCall == other.InCall &&
		slices.EqualFunc(o.Calls, other.Calls, func(a, b Call) bool {
			var x, y any
			if a.Arguments == b.Arguments || json.Unmarshal([]byte(a.Arguments), &x) != nil || json.Unmarshal([]byte(b.Arguments), &y) != nil {
				x, y = a.Arguments, b.Arguments
			}
			return a.Name == b.Name && reflect.DeepEqual(x, y)
		})
}

// checkReads reads a finished answer byte by byte, and split in two at every byte.
func checkReads(t *testing.T, r rig, reply *Reply, answer string, want outcome) {
	t.Helper()
	ids := r.ids(answer)
	if got := read(t, reply, ids, true); !got.same(want) {
		t.Errorf("%q:\n got %+v\nwant %+v", answer, got, want)
		return
	}
	text := spelt(reply, ids)
	for n := range len(text) + 1 {
		if got := readSplit(t, reply, text, n); !got.same(want) {
			t.Errorf("%q split at %d:\n got %+v\nwant %+v", answer, n, got, want)
			return
		}
	}
}

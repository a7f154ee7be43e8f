package tokenizer

import (
	"cmp"
	"strings"
	"unicode/utf8"
)

// DecodeOptions adjust [Tokenizer.Decode] and [Tokenizer.NewDecoder].
type DecodeOptions struct {
	// SkipSpecial leaves special tokens out of the text.
	SkipSpecial bool
	// Continue says that the ids follow earlier text, as a completion follows
	// its prompt. Otherwise the space that a SentencePiece or WordPiece
	// tokenizer puts before the first word is taken off.
	Continue bool
}

// Decode returns the text of ids, as valid UTF-8: bytes that form no character
// become U+FFFD. An id outside the vocabulary decodes to nothing.
func (t *Tokenizer) Decode(ids []int32, opts DecodeOptions) string {
	d := t.NewDecoder(opts)
	for _, id := range ids {
		d.push(id)
	}
	return d.Flush()
}

// A Decoder decodes ids as they arrive. Its chunks are valid UTF-8 and join to
// what [Tokenizer.Decode] gives. It is for one goroutine at a time.
type Decoder struct {
	t           *Tokenizer
	skipSpecial bool
	dropSpace   bool
	pending     []byte
}

// NewDecoder returns a Decoder for one stream of ids.
func (t *Tokenizer) NewDecoder(opts DecodeOptions) *Decoder {
	return &Decoder{t: t, skipSpecial: opts.SkipSpecial, dropSpace: t.prefixSpace && !opts.Continue}
}

// Next returns the text that id completes. It is empty while a character is
// still arriving.
func (d *Decoder) Next(id int32) string {
	d.push(id)
	end := len(d.pending)
	for i := end - 1; i >= max(0, end-utf8.UTFMax); i-- {
		if utf8.RuneStart(d.pending[i]) {
			if !utf8.FullRune(d.pending[i:]) {
				end = i
			}
			break
		}
	}
	return d.take(end)
}

// Flush ends the stream. It returns U+FFFD if a character was left unfinished.
func (d *Decoder) Flush() string { return d.take(len(d.pending)) }

// Bytes returns the bytes that a token stands for, which may be part of a
// character. It is empty for an id outside the vocabulary.
func (t *Tokenizer) Bytes(id int32) []byte { return t.appendBytes(nil, id) }

func (t *Tokenizer) appendBytes(dst []byte, id int32) []byte {
	if !t.has(id) {
		return dst
	}
	text, isRespelt := t.respelt[id]
	if t.joiner != nil && t.kinds[id] != kindUnused {
		return t.joiner.appendToken(dst, cmp.Or(text, t.tokens[id]))
	}
	if isRespelt {
		return append(dst, text...)
	}
	switch token, k := t.tokens[id], t.kinds[id]; {
	case k == kindUnused:
		return dst
	case k == kindByte:
		b, _ := parseByteToken(token)
		return append(dst, b)
	case k.reserved(), k == kindAdded && t.byteLevel:
		return append(dst, token...)
	case t.byteLevel:
		return appendUnspelt(dst, token)
	default:
		return append(dst, strings.ReplaceAll(token, space, " ")...)
	}
}

func (d *Decoder) push(id int32) {
	if d.skipSpecial && d.t.has(id) && d.t.kinds[id] == kindSpecial {
		return
	}
	d.pending = d.t.appendBytes(d.pending, id)
	if d.dropSpace && len(d.pending) > 0 {
		d.dropSpace = false
		if d.pending[0] == ' ' {
			d.pending = d.pending[1:]
		}
	}
}

func (d *Decoder) take(n int) string {
	text := validUTF8(d.pending[:n])
	d.pending = append(d.pending[:0], d.pending[n:]...)
	return text
}

// validUTF8 writes one U+FFFD for each broken character. strings.ToValidUTF8
// writes one for a whole run, so its result would depend on the chunking.
func validUTF8(b []byte) string {
	if utf8.Valid(b) {
		return string(b)
	}
	var out strings.Builder
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		if r == utf8.RuneError && size == 1 {
			for size < len(b) && !utf8.FullRune(b[:size+1]) {
				size++
			}
		}
		out.WriteRune(r)
		b = b[size:]
	}
	return out.String()
}

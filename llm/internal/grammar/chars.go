package grammar

import (
	"cmp"
	"slices"
	"sort"
	"unicode"
)

// A Range is the characters from Lo to Hi.
type Range struct{ Lo, Hi rune }

var anyChar = Range{0, unicode.MaxRune}

// A charSet is ranges in order, none of which touch.
type charSet []Range

func newCharSet(ranges ...Range) charSet {
	sorted := slices.Clone(ranges)
	slices.SortFunc(sorted, func(a, b Range) int { return cmp.Compare(a.Lo, b.Lo) })
	set := charSet(sorted[:0])
	for _, r := range sorted {
		r = Range{max(r.Lo, 0), min(r.Hi, unicode.MaxRune)}
		switch last := len(set) - 1; {
		case r.Lo > r.Hi:
		case last >= 0 && r.Lo <= set[last].Hi+1:
			set[last].Hi = max(set[last].Hi, r.Hi)
		default:
			set = append(set, r)
		}
	}
	return set
}

func (s charSet) or(t charSet) charSet { return newCharSet(slices.Concat(s, t)...) }

func (s charSet) and(t charSet) charSet { return s.not().or(t.not()).not() }

func (s charSet) not() (gaps charSet) {
	next := rune(0)
	for _, r := range s {
		if r.Lo > next {
			gaps = append(gaps, Range{next, r.Lo - 1})
		}
		next = r.Hi + 1
	}
	if next <= unicode.MaxRune {
		gaps = append(gaps, Range{next, unicode.MaxRune})
	}
	return gaps
}

// covers reports whether the set has some, and all, of the characters from lo to hi.
func (s charSet) covers(lo, hi rune) (some, all bool) {
	i := sort.Search(len(s), func(i int) bool { return s[i].Hi >= lo })
	some = i < len(s) && s[i].Lo <= hi
	return some, some && s[i].Lo <= lo && hi <= s[i].Hi
}

// utf8Forms are the characters that take one to four bytes, and the bits that mark the first of those bytes.
var utf8Forms = [4]struct {
	chars charSet
	lead  byte
}{
	{charSet{{0, 0x7F}}, 0}, {charSet{{0x80, 0x7FF}}, 0xC0},
	{charSet{{0x800, 0xD7FF}, {0xE000, 0xFFFF}}, 0xE0}, {charSet{{0x10000, unicode.MaxRune}}, 0xF0},
}

// continuations[n] is any n continuation bytes.
var continuations = func() (runs [4]*Expr) {
	runs[0] = empty
	for n := 1; n < len(runs); n++ {
		runs[n] = seq(oneByte(byteRange(0x80, 0xBF)), runs[n-1])
	}
	return runs
}()

// Chars is one character of those ranges, in UTF-8. Surrogates are left out.
func Chars(ranges ...Range) *Expr {
	set := newCharSet(ranges...)
	var forms []*Expr
	for more, form := range utf8Forms {
		if some, _ := set.covers(form.chars[0].Lo, form.chars[len(form.chars)-1].Hi); some {
			values := int(form.chars[len(form.chars)-1].Hi>>(6*more)) + 1
			forms = append(forms, set.and(form.chars).encode(0, form.lead, values, more))
		}
	}
	return Or(forms...)
}

// encode spells the set's characters in a block that starts at base. The first byte is one of so many values from lead up,
// and more bytes follow it.
func (s charSet) encode(base rune, lead byte, values, more int) *Expr {
	var leads []byteSet
	var rests []*Expr // what follows each of leads
	size := rune(1) << (6 * more)
	for v := range values {
		lo := base + rune(v)*size
		some, all := s.covers(lo, lo+size-1)
		if !some {
			continue
		}
		rest := continuations[more]
		if !all {
			rest = s.encode(lo, 0x80, 64, more-1)
		}
		i := slices.IndexFunc(rests, func(e *Expr) bool { return e.id == rest.id })
		if i < 0 {
			i, leads, rests = len(rests), append(leads, byteSet{}), append(rests, rest)
		}
		leads[i].add(lead + byte(v))
	}
	for i, rest := range rests {
		rests[i] = seq(oneByte(leads[i]), rest)
	}
	return choice(rests)
}

package tokenizer

import (
	"container/heap"
	"hash/maphash"
	"slices"
	"unicode/utf8"
)

// shortWord is the most symbols for which scanning for the best pair, which is
// quadratic, beats keeping a queue.
const shortWord = 96

// A symbol is a token in a word that is being merged. Symbols form a list, and
// a merged pair takes the place of its left half.
type symbol struct {
	id         int32
	start      int32 // in bytes
	prev, next int32
	rank       int32 // of merging with next
	merged     int32 // the id that this would give
}

// A merger applies a bpe to the words of one text.
type merger struct {
	*bpe
	word     string
	symbols  []symbol // closed by a sentinel, whose start is len(word)
	spelling []byte
	queue    mergeQueue
	seen     []seenWord // by hash

	afterUnknown bool // the last symbol written had no token
}

// A seenWord says where in the output a word's ids already are. Most words of
// a text are repeats, and copying them is cheaper than merging.
type seenWord struct {
	word       string
	start, end int
}

var wordSeed = maphash.MakeSeed()

func (m *bpe) forText(size int) wordEncoder {
	return &merger{bpe: m, seen: make([]seenWord, min(size/16+1, 8192))}
}

func (m *merger) appendWord(ids []int32, word string, limit int) (_ []int32, fits bool) {
	if m.wholeWords {
		if id := m.wholeWord(word); id != none {
			return append(ids, id), len(ids) < limit
		}
	}
	for word != "" && len(ids) <= limit {
		n := m.independentPrefix(word)
		if n <= m.window {
			ids = m.appendMerged(ids, word[:n])
		} else if ids, fits = m.appendLong(ids, word[:n], limit); !fits {
			return ids, false
		}
		word = word[n:]
	}
	return ids, len(ids) <= limit
}

func (m *merger) appendMerged(ids []int32, word string) []int32 {
	seen := &m.seen[maphash.String(wordSeed, word)%uint64(len(m.seen))]
	if seen.word == word {
		return append(ids, ids[seen.start:seen.end]...)
	}
	m.mergeWord(word, len(word))
	start := len(ids)
	m.afterUnknown = false
	ids = m.appendSymbols(ids, 0, m.sentinel())
	*seen = seenWord{word, start, len(ids)}
	return ids
}

func (m *merger) mergeWord(word string, most int) {
	if m.load(word, most); len(m.symbols) <= shortWord {
		m.mergeByScan()
	} else {
		m.mergeByQueue()
	}
}

func (m *merger) wholeWord(word string) int32 {
	if !m.rawBytes {
		return m.vocab.ordinary(word)
	}
	if len(word) > maxTokenBytes {
		return none
	}
	m.spelling = appendSpelling(m.spelling[:0], word)
	if id, ok := m.vocab.ids[string(m.spelling)]; ok && m.vocab.kinds[id] == kindNormal {
		return id
	}
	return none
}

// load makes one symbol of each byte or character, up to most of them.
func (m *merger) load(word string, most int) {
	m.word, m.symbols = word, slices.Grow(m.symbols[:0], min(len(word), most)+1)
	for at := 0; at < len(word); {
		id, size := m.single[word[at]], 1
		if !m.rawBytes && word[at] >= utf8.RuneSelf {
			_, size = utf8.DecodeRuneInString(word[at:])
			id = m.vocab.ordinary(word[at : at+size])
		}
		// With no way to write a character, Hugging Face drops it and lets its
		// neighbours merge. The model was trained on that.
		if id != none || m.vocab.byteFallback || m.vocab.unknown != none {
			if len(m.symbols) == most {
				m.word = word[:at]
				break
			}
			m.push(id, at)
		}
		at += size
	}
	m.push(none, len(m.word))
	for i := range len(m.symbols) - 1 {
		m.rate(int32(i))
	}
}

func (m *merger) push(id int32, start int) {
	i := int32(len(m.symbols))
	m.symbols = append(m.symbols, symbol{id: id, start: int32(start), prev: i - 1, next: i + 1, rank: noMerge})
}

func (m *merger) sentinel() int32 { return int32(len(m.symbols) - 1) }

// rate looks up the merge of symbol i with the next one.
func (m *merger) rate(i int32) {
	left := &m.symbols[i]
	left.rank = noMerge
	if left.next == m.sentinel() {
		return
	}
	right := &m.symbols[left.next]
	if m.ranks == nil {
		if left.id != none && right.id != none {
			left.rank, left.merged = m.merges.get(left.id, right.id)
		}
		return
	}
	if id := m.vocab.ordinary(m.word[left.start:m.symbols[right.next].start]); id != none && int(id) < len(m.ranks) {
		left.rank, left.merged = m.ranks[id], id
	}
}

// merge joins symbol i with the next one.
func (m *merger) merge(i int32) {
	left := &m.symbols[i]
	right := &m.symbols[left.next]
	left.id, left.next, right.rank = left.merged, right.next, noMerge
	m.symbols[left.next].prev = i
	m.rate(i)
	if left.prev >= 0 {
		m.rate(left.prev)
	}
}

func (m *merger) mergeByScan() {
	for {
		best, rank := 0, int32(noMerge)
		for i := range m.symbols {
			if r := m.symbols[i].rank; r < rank {
				best, rank = i, r
			}
		}
		if rank == noMerge {
			return
		}
		m.merge(int32(best))
	}
}

func (m *merger) mergeByQueue() {
	for i := m.sentinel() - 1; i >= 0; i-- {
		m.queue.push(m.symbols[i].rank, i)
	}
	for len(m.queue.order) > 0 {
		rank, i := m.queue.pop()
		s := &m.symbols[i]
		if s.rank != rank {
			continue // a neighbour merged first
		}
		m.merge(i)
		m.queue.push(s.rank, i)
		if s.prev >= 0 {
			m.queue.push(m.symbols[s.prev].rank, s.prev)
		}
	}
}

// appendSymbols appends the tokens from symbol start up to symbol end.
func (m *merger) appendSymbols(ids []int32, start, end int32) []int32 {
	for i := start; i != end; i = m.symbols[i].next {
		s, known := &m.symbols[i], true
		if s.id != none {
			ids = append(ids, s.id)
		} else {
			ids, known = m.vocab.appendFallback(ids, m.word[s.start:m.symbols[s.next].start])
		}
		if !known && m.vocab.unknown != none && (!m.afterUnknown || !m.fuseUnknown) {
			ids = append(ids, m.vocab.unknown)
		}
		m.afterUnknown = !known
	}
	return ids
}

// A mergeQueue yields pairs by rank, then by position. It keeps a bucket of
// positions for each rank, so its heap is bounded by the vocabulary and does
// not grow with the word.
type mergeQueue struct {
	buckets map[int32]*bucket
	order   bucketHeap // the buckets that hold something
}

type bucket struct {
	rank      int32
	positions []int32
	sorted    bool // descending; from the first pop until it is empty
}

func (q *mergeQueue) push(rank, position int32) {
	if rank == noMerge {
		return
	}
	b := q.buckets[rank]
	if b == nil {
		if q.buckets == nil {
			q.buckets = map[int32]*bucket{}
		}
		b = &bucket{rank: rank}
		q.buckets[rank] = b
	}
	if len(b.positions) == 0 {
		b.sorted = false
		heap.Push(&q.order, b)
	}
	// While a bucket drains, new pairs arise only beside the one just taken
	// from it, so this walk is a few steps at most.
	at := len(b.positions)
	for b.sorted && at > 0 && b.positions[at-1] < position {
		at--
	}
	b.positions = slices.Insert(b.positions, at, position)
}

func (q *mergeQueue) pop() (rank, position int32) {
	b := q.order[0]
	if !b.sorted {
		slices.Sort(b.positions)
		slices.Reverse(b.positions)
		b.sorted = true
	}
	last := len(b.positions) - 1
	position, b.positions = b.positions[last], b.positions[:last]
	if last == 0 {
		heap.Pop(&q.order)
	}
	return b.rank, position
}

type bucketHeap []*bucket

func (h *bucketHeap) Len() int           { return len(*h) }
func (h *bucketHeap) Less(i, j int) bool { return (*h)[i].rank < (*h)[j].rank }
func (h *bucketHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *bucketHeap) Push(b any)         { *h = append(*h, b.(*bucket)) }

func (h *bucketHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}

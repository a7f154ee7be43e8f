package weft

import "github.com/weft/weft/internal/op"

// Span is a run of consecutive positions of one sequence: a piece of a prompt, or one new token.
type Span struct {
	Start int // the position of the first row
	Rows  int
	// Pages is the sequence's page table: position p lives in page Pages[p/PageSize] of each cache.
	// Spans may share pages that are full, but none may use a page that another writes in the same step.
	//
	// Attention with a Window never reads a page that lies wholly before the window of the first row.
	// The entry of such a page may be stale: it must be a page number of the cache, but may be any.
	Pages []int32
}

// BatchLimits is the most that a Batch can describe.
type BatchLimits struct {
	Spans int
	Rows  int // of all spans together
	Pages int // the page tables of all spans together
}

// Batch tells Attention and the recurrent ops which sequence and position each row belongs to: the rows of its spans
// lie one after another. It lives on the device, so a recorded step follows its latest contents.
type Batch struct {
	res    *resource
	limits BatchLimits
	data   op.Batch
	pages  []int32 // backs the page tables of data

	shape    batchShape
	lastPage int32
}

// batchShape is what a recorded op depends on.
type batchShape struct{ spans, singles, rows int }

// NewBatch makes an empty batch.
func (d *Device) NewBatch(limits BatchLimits) (*Batch, error) {
	if min(limits.Spans, limits.Rows, limits.Pages) < 1 || max(limits.Spans, limits.Rows, limits.Pages) > maxPages {
		return nil, errorf(ErrInvalid, "NewBatch: limits is %+v; each must be from 1 to %d", limits, maxPages)
	}
	if err := d.lock("NewBatch"); err != nil {
		return nil, err
	}
	defer d.mu.Unlock()
	b := &Batch{limits: limits}
	if err := d.backend.newBatch(&b.data, limits); err != nil {
		return nil, err
	}
	b.res = d.own(0, func() error { return d.backend.freeBatch(&b.data) })
	return b, nil
}

func (b *Batch) resource() *resource {
	if b == nil {
		return nil
	}
	return b.res
}

// Set replaces the contents, after the ops called so far. The caller may reuse spans at once.
func (b *Batch) Set(spans []Span) error {
	if err := b.resource().lock("Batch.Set", "batch"); err != nil {
		return err
	}
	defer b.res.unlock()
	if err := b.check(spans); err != nil {
		return err
	}
	b.data.Spans, b.pages = b.data.Spans[:0], b.pages[:0]
	b.shape, b.lastPage = batchShape{spans: len(spans)}, 0
	for _, s := range spans {
		first := len(b.pages)
		b.pages = append(b.pages, s.Pages[:s.pageCount()]...)
		b.data.Spans = append(b.data.Spans, op.Span{Start: s.Start, Rows: s.Rows, Pages: b.pages[first:]})
		b.shape.rows += s.Rows
		if s.Rows == 1 {
			b.shape.singles++
		}
	}
	for _, page := range b.pages {
		b.lastPage = max(b.lastPage, page)
	}
	return b.res.device.backend.setBatch(&b.data)
}

func (s Span) pageCount() int { return (s.Start + s.Rows + PageSize - 1) / PageSize }

func (b *Batch) check(spans []Span) error {
	var rows, pages int
	for i, s := range spans {
		if s.Start < 0 || s.Rows < 1 || s.Start > maxDim-s.Rows {
			return errorf(ErrInvalid, "Batch.Set: spans[%d] has Start %d and Rows %d", i, s.Start, s.Rows)
		}
		if len(s.Pages) < s.pageCount() {
			return errorf(ErrInvalid, "Batch.Set: spans[%d].Pages has %d pages; %d positions need %d", i, len(s.Pages), s.Start+s.Rows, s.pageCount())
		}
		for j, page := range s.Pages[:s.pageCount()] {
			if page < 0 {
				return errorf(ErrInvalid, "Batch.Set: spans[%d].Pages[%d] is %d", i, j, page)
			}
		}
		rows, pages = rows+s.Rows, pages+s.pageCount()
	}
	if len(spans) == 0 || len(spans) > b.limits.Spans || rows > b.limits.Rows || pages > b.limits.Pages {
		return errorf(ErrInvalid, "Batch.Set: spans has %d spans, %d rows and %d pages; want at least one span and at most %+v",
			len(spans), rows, pages, b.limits)
	}
	return nil
}

// batch is use for a batch, which must have been set. Each time that the op runs, it then checks that the batch has kept
// its shape, and that its page numbers are below pages.
func (c *checker) batch(argument string, b *Batch, pages int) bool {
	if !c.use(argument, b.resource()) {
		return false
	}
	c.require(b.shape.rows > 0, "%s is empty: call Set first", argument)
	name, was := c.name, b.shape
	c.batchGuard = func() error {
		if now := b.shape; now != was {
			return errorf(ErrInvalid, "%s: %s has %d spans (%d of one row) and %d rows, but was recorded with %d (%d) and %d",
				name, argument, now.spans, now.singles, now.rows, was.spans, was.singles, was.rows)
		}
		if int(b.lastPage) >= pages {
			return errorf(ErrInvalid, "%s: %s names page %d, but cache has %d pages", name, argument, b.lastPage, pages)
		}
		return nil
	}
	return c.err == nil
}

// Close frees the batch. Closing twice does nothing.
func (b *Batch) Close() error { return b.resource().close() }

package hub

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"reflect"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/mmap"
	"github.com/weft/weft/internal/sniff"
)

const (
	firstGGUFRead = 64 << 10
	sampleSize    = 4 << 10
	maxHeader     = 64 << 20 // more than either format's reader accepts
)

// An outline is the few pieces of a file of weights that describe the model. Of a damaged
// file it has enough for the format's reader to say what is wrong.
type outline struct {
	info    fileInfo
	head    []byte           // the start of the file, with all of its header
	samples map[int64][]byte // later pieces, by their offsets
	spare   string           // a folder to use if the system has none for temporary files
}

// Open makes a temporary file of the true size, with holes for all that was not fetched. The
// readers map it as they would the real one, and it takes no room on the disk.
func (o *outline) Open(string) (fs.File, error) {
	f, err := createSparse(os.TempDir())
	if err != nil && os.MkdirAll(o.spare, 0o777) == nil {
		f, err = createSparse(o.spare)
	}
	if err == nil {
		if err = o.writeTo(f); err == nil {
			return f, nil
		}
		_ = f.Close()
	}
	return nil, fmt.Errorf("cannot make a temporary file for the header: %w", err)
}

func (o *outline) writeTo(f *os.File) error {
	if _, err := f.WriteAt(o.head, 0); err != nil {
		return err
	}
	for offset, data := range o.samples {
		if _, err := f.WriteAt(data, offset); err != nil {
			return err
		}
	}
	return f.Truncate(o.info.size)
}

func (r *remote) outline(ctx context.Context, file string) (*outline, error) {
	info, err := r.stat(ctx, file)
	if err != nil {
		return nil, err
	}
	o := &outline{info: info, samples: map[int64][]byte{}, spare: r.CacheDir}
	if sniff.IsGGUFName(file) {
		err = r.outlineGGUF(ctx, o)
	} else {
		err = r.outlineSafetensors(ctx, o)
	}
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (r *remote) outlineSafetensors(ctx context.Context, o *outline) error {
	if err := r.extendHead(ctx, o, sampleSize); err != nil || !sniff.IsSafetensors(o.head) {
		return err
	}
	const lengthSize = 8
	return r.extendHead(ctx, o, min(lengthSize+int64(binary.LittleEndian.Uint64(o.head)), maxHeader))
}

// outlineGGUF reads more and more of the file until its header parses, since the header does not state its length.
func (r *remote) outlineGGUF(ctx context.Context, o *outline) error {
	for size := int64(firstGGUFRead); size <= maxHeader; size *= 2 {
		if err := r.extendHead(ctx, o, size); err != nil {
			return err
		}
		if _, err := gguf.Parse(o.head); size >= o.info.size || !errors.Is(err, io.ErrUnexpectedEOF) {
			return nil // more of the file would change nothing
		}
		offsets, whole, err := o.ggufSampleOffsets()
		if err != nil {
			return err
		}
		if whole {
			return r.sample(ctx, o, offsets)
		}
	}
	return nil
}

// ggufSampleOffsets reports whether the head holds the whole header and, if so, where the token table and the
// output matrix start. A reader takes the two for one if their values are the same, as two holes would be.
func (o *outline) ggufSampleOffsets() (offsets []int64, whole bool, err error) {
	mapped, err := mmap.OpenFS(o, o.info.name)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = mapped.Close() }()
	f, err := gguf.Parse(mapped.Bytes())
	if err != nil {
		return nil, false, nil // the zeros after the head are no header
	}
	offsetOf := func(t gguf.Tensor) int64 {
		return int64(reflect.ValueOf(t.Data).Pointer() - reflect.ValueOf(mapped.Bytes()).Pointer())
	}
	for _, t := range f.Tensors() {
		// The header ends before any tensor starts. Short of that, zeros may have passed for its last fields.
		whole = whole || len(t.Data) > 0 && offsetOf(t) <= int64(len(o.head))
	}
	table, _ := f.Tensor("token_embd.weight")
	if output, _ := f.Tensor("output.weight"); len(output.Data) > 0 && len(output.Data) == len(table.Data) {
		offsets = []int64{offsetOf(table), offsetOf(output)}
	}
	return offsets, whole, nil
}

func (r *remote) sample(ctx context.Context, o *outline, offsets []int64) (err error) {
	for _, offset := range offsets {
		if o.samples[offset], err = r.readRange(ctx, o.info, offset, offset+sampleSize); err != nil {
			return err
		}
	}
	return nil
}

func (r *remote) extendHead(ctx context.Context, o *outline, size int64) error {
	more, err := r.readRange(ctx, o.info, int64(len(o.head)), size)
	o.head = append(o.head, more...)
	return err
}

// readRange returns the bytes of a file from start up to end, or up to its own end if that comes first.
func (r *remote) readRange(ctx context.Context, info fileInfo, start, end int64) ([]byte, error) {
	if end = min(end, info.size); end <= start {
		return nil, nil
	}
	data := make([]byte, end-start)
	return data, r.retry(ctx, func() error {
		resp, err := r.get(ctx, info, start, end)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		switch {
		case startsAt(resp, start):
		case resp.StatusCode == http.StatusOK: // the server ignored the range and sends the whole file
			_, err = io.CopyN(io.Discard, resp.Body, start)
		case resp.StatusCode == http.StatusPartialContent:
			return errWrongRange
		default:
			return r.statusError(resp)
		}
		if err == nil {
			_, err = io.ReadFull(resp.Body, data)
		}
		if err != nil {
			return transient{error: fmt.Errorf("the answer was cut off: %w", err)}
		}
		return nil
	})
}

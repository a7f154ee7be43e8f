package hub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	progressInterval = 100 * time.Millisecond
	partialEnding    = ".incomplete"
)

// store puts a file into the pinned snapshot, downloading it unless the cache has its blob.
func (r *remote) store(ctx context.Context, info fileInfo) error {
	path, blob := r.snapshot.path(info.name), r.cache.blob(info.blobName())
	if r.intact(path, info) {
		return nil
	}
	d := &download{remote: r, info: info, path: blob + partialEnding}
	unlock, err := lock(ctx, r.cache.lock(info.blobName()), d.reportOther)
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		// Without locks, download to a name that no other process uses. A later
		// run cannot find that file, so it cannot resume.
		d.path = blob + "." + rand.Text() + partialEnding
		defer func() { _ = os.Remove(d.path) }()
	case err != nil:
		return cacheError(err)
	default:
		defer unlock()
	}
	if r.intact(path, info) {
		d.finishOther()
		return nil
	}
	if !r.intact(blob, info) {
		if err := d.run(ctx); err != nil {
			return err
		}
		if err := os.Rename(d.path, blob); err != nil {
			return cacheError(err)
		}
	}
	return cacheError(r.cache.link(blob, path, !r.noSymlinks))
}

// intact checks a cached file's size and, on a refresh, its hash.
func (r *remote) intact(path string, info fileInfo) bool {
	stat, err := os.Stat(path)
	if err != nil || stat.Size() != info.size {
		return false
	}
	if !r.Refresh {
		return true
	}
	if !info.hasHash() {
		// Only the file's own blob is sure to hold its bytes: another file with the same ETag may have been linked here.
		own, err := os.Stat(r.cache.blob(info.blobName()))
		return err == nil && os.SameFile(stat, own)
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	sum := newChecksum(info)
	_, err = io.Copy(sum, f)
	return err == nil && sum.matches()
}

func cacheError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write to the cache (HF_HOME moves it): %w", err)
}

// A download fills one partial file, in order. So wherever the process is
// stopped, the file holds a prefix of the blob and a later run can resume.
type download struct {
	*remote
	info     fileInfo
	path     string
	file     *os.File
	sum      *checksum // the hash of the bytes written so far
	done     int64     // bytes written so far
	furthest int64     // the most that any attempt has reached
	reported time.Time
}

func (d *download) run(ctx context.Context) (err error) {
	err = inFolderOf(d.path, func() (err error) {
		d.file, err = os.OpenFile(d.path, os.O_RDWR|os.O_CREATE, 0o666)
		return err
	})
	if err != nil {
		return cacheError(err)
	}
	defer func() {
		err = errors.Join(err, cacheError(d.file.Close()))
		if err != nil && d.done == 0 {
			_ = os.Remove(d.path)
		}
	}()
	if err := d.resume(); err != nil {
		return err
	}
	// A wrong hash may come from a damaged partial file or one bad transfer, so
	// download once more from the start before blaming the server.
	for range 2 {
		d.report(d.done)
		if err := d.retry(ctx, func() error { return d.attempt(ctx) }); err != nil {
			return err
		}
		if d.sum.matches() {
			d.report(d.done)
			return cacheError(d.file.Sync())
		}
		if err := d.restart(); err != nil {
			return err
		}
	}
	return fmt.Errorf("the download does not match its hash %s, twice over: the server or a proxy damages it", d.info.etag)
}

// resume hashes the bytes that an earlier run left, so that the download can go on after them.
func (d *download) resume() error {
	stat, err := d.file.Stat()
	if err != nil {
		return cacheError(err)
	}
	if stat.Size() > d.info.size {
		return d.restart()
	}
	d.sum = newChecksum(d.info)
	d.done, err = io.CopyN(d.sum, d.file, stat.Size())
	d.furthest = d.done
	return cacheError(err)
}

func (d *download) restart() error {
	d.sum, d.done = newChecksum(d.info), 0
	return cacheError(d.file.Truncate(0))
}

// attempt requests the rest of the file. It starts at the hub's URL each time,
// because the signed CDN URL that the hub redirects to expires.
func (d *download) attempt(ctx context.Context) error {
	if d.done == d.info.size {
		return nil
	}
	resp, err := d.get(ctx, d.info, d.done, 0)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	switch status := resp.StatusCode; {
	case startsAt(resp, d.done):
	case status == http.StatusOK: // the server ignored the range and sends the whole file
		if d.done > 0 {
			err = d.restart()
		}
	case status == http.StatusPartialContent, status == http.StatusRequestedRangeNotSatisfiable:
		if err = d.restart(); err == nil {
			err = errWrongRange
		}
	default:
		err = d.statusError(resp)
	}
	if err != nil {
		return err
	}
	return d.receive(resp.Body)
}

func (d *download) receive(body io.Reader) error {
	buf := make([]byte, 256<<10)
	for {
		n, readErr := body.Read(buf)
		if int64(n) > d.info.size-d.done {
			return errors.Join(fmt.Errorf("the server sent more than the %d bytes that it announced", d.info.size), d.restart())
		}
		if err := d.write(buf[:n]); err != nil {
			return err
		}
		switch {
		case readErr == nil:
		case d.done == d.info.size:
			return nil
		default:
			advanced := d.done > d.furthest
			d.furthest = max(d.furthest, d.done)
			return transient{error: fmt.Errorf("cut off at %d of %d bytes: %w", d.done, d.info.size, readErr), advanced: advanced}
		}
	}
}

func (d *download) write(p []byte) error {
	if _, err := d.file.WriteAt(p, d.done); err != nil {
		return fmt.Errorf("%w (%d more bytes are needed; make room, and the download will resume)", cacheError(err), d.info.size-d.done)
	}
	_, _ = d.sum.Write(p) // a hash never fails
	if d.done += int64(len(p)); d.done < d.info.size && time.Since(d.reported) >= progressInterval {
		d.report(d.done)
	}
	return nil
}

func (d *download) report(done int64) {
	d.reported = time.Now()
	d.Progress(Progress{File: d.info.name, Done: done, Total: d.info.size})
}

// reportOther shows the progress of the process that holds the lock.
func (d *download) reportOther() {
	if stat, err := os.Stat(d.path); err == nil && stat.Size() < d.info.size && time.Since(d.reported) >= progressInterval {
		d.report(stat.Size())
	}
}

// finishOther ends the progress that reportOther began to show.
func (d *download) finishOther() {
	if !d.reported.IsZero() {
		d.report(d.info.size)
	}
}

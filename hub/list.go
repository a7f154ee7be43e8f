package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// An Entry is one model in the cache: a folder or a GGUF file, at one commit.
type Entry struct {
	Name     string    // as Pull and Remove take it
	Size     int64     // bytes; a file that two entries share counts in both
	Modified time.Time // of its newest file
	Complete bool      // all of its safetensors or GGUF weights are there
}

// List returns the models in the cache, whichever program put them there, in order of
// name. It uses no network and waits for no download. The bytes of unfinished downloads
// count towards an incomplete entry of their repository. If a repository cannot be read,
// the error says so and the others are still returned.
func (c *Client) List() (entries []Entry, err error) {
	settings, err := c.withDefaults()
	if err != nil {
		return nil, err
	}
	folders, err := os.ReadDir(settings.CacheDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, folder := range folders {
		repo, isModel := strings.CutPrefix(folder.Name(), repoPrefix)
		if !isModel || folder.Type().IsRegular() {
			continue
		}
		v, readErr := takeInventory(settings.CacheDir, strings.ReplaceAll(repo, "--", "/"))
		if readErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", v.dir, readErr))
		}
		entries = append(entries, v.entries()...)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return entries, err
}

func (v inventory) entries() (entries []Entry) {
	for _, m := range v.models() {
		entry := Entry{Name: m.name.String(), Complete: m.complete()}
		if !entry.Complete && m.gguf == "" && len(v.commits()) == 1 && len(v.under("refs")) == 0 {
			entry.Name = v.repo // a revision is recorded only when its files are in
		}
		entry.add(v.contents(m.paths))
		entries = append(entries, entry)
	}
	// A partial file is named by its hash alone, so it is not known which model it is for.
	partial := slices.DeleteFunc(v.under("blobs"), func(blob string) bool { return !strings.HasSuffix(blob, partialEnding) })
	if len(partial) == 0 {
		return entries
	}
	i := slices.IndexFunc(entries, func(e Entry) bool { return !e.Complete })
	if i < 0 {
		i, entries = len(entries), append(entries, Entry{Name: v.repo})
	}
	entries[i].add(v.contents(partial))
	return entries
}

func (e *Entry) add(files []fs.FileInfo) {
	for _, file := range files {
		e.Size += file.Size()
		if file.ModTime().After(e.Modified) {
			e.Modified = file.ModTime()
		}
	}
}

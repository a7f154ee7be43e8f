package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/internal/printable"
	"github.com/weft/weft/llm"
)

func pull(ctx context.Context, c *console, args []string) error {
	name, err := c.parseName("pull", args)
	if err != nil {
		return err
	}
	if !hub.IsName(name) && !strings.Contains(name, "://") {
		return usagef("%q is not a hub name such as org/repo, org/repo@revision or org/repo:Q4_K_M", name)
	}
	client := c.hub()
	client.Refresh = true
	preview, err := client.Preview(ctx, name)
	if errors.Is(err, hub.ErrNotFound) {
		err = cmp.Or(whyUnsupported(ctx, c, name), err) // such as an adapter with no model
	}
	if err != nil {
		return err
	}
	// The cache serves other programs too, so a model that this one cannot run gets only a warning.
	if err := whyUnsupported(ctx, c, name); err != nil {
		c.note("warning: weft will download this model but cannot run it: %s", oneLine(err))
	}
	path, err := preview.Pull(ctx)
	if err != nil {
		return err
	}
	return c.print(path + "\n")
}

// whyUnsupported returns nil unless the model is known to be of a kind that does not run.
func whyUnsupported(ctx context.Context, c *console, name string) error {
	if _, err := llm.Inspect(ctx, name, llm.Options{Hub: c.hub(), NoTokenizer: true}); errors.Is(err, llm.ErrUnsupported) {
		return err
	}
	return nil
}

func list(_ context.Context, c *console, args []string) error {
	if err := c.parseFlagsOnly(c.flags("list", ""), args); err != nil {
		return err
	}
	entries, err := c.hub().List()
	if len(entries) == 0 {
		if err == nil {
			c.note("no models are downloaded: weft pull fetches one")
		}
		return err
	}
	lines := []string{"NAME\tSIZE\tDOWNLOADED"}
	for _, e := range entries {
		downloaded := "incomplete"
		if e.Complete {
			downloaded = e.Modified.Format("2006-01-02 15:04")
		}
		lines = append(lines, fmt.Sprintf("%s\t%s\t%s", printable.Text(e.Name), formatBytes(e.Size), downloaded))
	}
	return errors.Join(c.printTable(lines), err)
}

// remove has no default model, unlike the other commands.
func remove(ctx context.Context, c *console, args []string) error {
	fs := c.flags("rm", "MODEL...")
	var names []string
	fs.Func("m", "a `model` to remove, as weft list names it", func(name string) error {
		names = append(names, name)
		return nil
	})
	if err := c.parse(fs, args); err != nil {
		return err
	}
	if names = append(names, fs.Args()...); len(names) == 0 {
		return usagef("name a model to remove: weft list shows them")
	}
	var failures error
	for _, name := range names {
		freed, err := c.hub().Remove(ctx, name)
		if err == nil {
			err = c.print(fmt.Sprintf("removed %s, which freed %s\n", name, formatBytes(freed)))
		}
		if failures = errors.Join(failures, err); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return failures
}

// Maskbench runs MaskBench, the part of guidance-ai/jsonschemabench that needs no model, on Weft and on llguidance.
//
//	go run ./llm/internal/grammar/maskbench -vocab FOLDER [-python PYTHON] SCHEMAS
//
// SCHEMAS is that repository's folder maskbench/data, or a .jsonl.gz file with a schema a line. docs/grammar.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/weft/weft/llm/internal/grammar"
	"github.com/weft/weft/llm/internal/grammar/schema"
)

type options struct {
	schemas, vocab string
	python, script string
	every          int
	cold, verbose  bool
}

func main() {
	var opt options
	flag.StringVar(&opt.vocab, "vocab", "", "a `folder` with Llama 3's encoder.json.gz and vocab.bpe.gz")
	flag.StringVar(&opt.python, "python", "", "a Python `interpreter` that has llguidance; without one, Weft runs alone")
	flag.StringVar(&opt.script, "script", "tools/bench/mask_peer.py", "the `file` that drives llguidance")
	flag.IntVar(&opt.every, "every", 1, "take every `n`th schema")
	flag.BoolVar(&opt.cold, "cold", false, "give each schema a new cache, so that none gains from an earlier one")
	flag.BoolVar(&opt.verbose, "v", false, "name each schema that fails, or has a mask of over 5 ms")
	flag.Parse()
	if opt.schemas = flag.Arg(0); flag.NArg() != 1 || opt.vocab == "" || opt.every < 1 {
		fmt.Fprintln(os.Stderr, "usage: maskbench -vocab FOLDER [flags] SCHEMAS")
		flag.PrintDefaults()
		os.Exit(2)
	}
	tallies, err := run(opt)
	if err != nil {
		fmt.Fprintln(os.Stderr, "maskbench:", err)
		os.Exit(1)
	}
	report(os.Stdout, tallies)
}

// A task is a schema and its instances, as tokens. It is sent to the peer as JSON.
type task struct {
	Schema    string    `json:"schema"`
	Instances [][]int32 `json:"instances"`
}

// An outcome is what an engine made of a task.
type outcome struct {
	Refusal  string          `json:"refusal"`
	Accepted []bool          `json:"accepted"`
	First    time.Duration   `json:"first"` // to compile, and work out the first mask
	Masks    []time.Duration `json:"masks"` // each to work out a mask and take a token
}

// run returns Weft's tally, and then the peer's if there is one. They take turns, a schema at a time.
func run(opt options) (tallies []*tally, err error) {
	v, err := loadVocabulary(opt.vocab)
	if err != nil {
		return nil, err
	}
	cases, err := loadCases(opt.schemas, opt.every)
	if err != nil {
		return nil, err
	}
	tallies = []*tally{{engine: "Weft", verbose: opt.verbose}}
	var p *peer
	if opt.python != "" {
		if p, err = startPeer(opt.python, opt.script, v); err != nil {
			return nil, err
		}
		defer func() { err = errors.Join(err, p.close()) }()
		tallies = append(tallies, &tally{engine: p.name})
	}

	var cache *grammar.Cache
	for _, c := range cases {
		t, err := c.task(v)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Name, err)
		}
		if cache == nil || opt.cold {
			cache = grammar.NewCache(v.tokenizer, vocabularySize, []int32{endToken})
		}
		tallies[0].add(c, solve(cache, c.Name, t))
		if p != nil {
			var theirs outcome
			if err := p.ask(t, &theirs); err != nil {
				return nil, fmt.Errorf("%s: %w", c.Name, err)
			}
			tallies[1].add(c, theirs)
		}
	}
	return tallies, nil
}

func solve(cache *grammar.Cache, key string, t task) (o outcome) {
	mask := make([]uint32, vocabularySize/32)
	start := time.Now()
	g, err := cache.Get(key, func() (*grammar.Expr, error) { return schema.Compile([]byte(t.Schema), schema.Syntax{}) })
	if err == nil {
		_, err = g.Start(false).Allow(mask)
	}
	if err != nil {
		return outcome{Refusal: err.Error()}
	}
	o.First = time.Since(start)

	for _, ids := range t.Instances {
		m, allowed := g.Start(false), true
		for i := 0; allowed && i < len(ids); i++ {
			start := time.Now()
			_, err := m.Allow(mask)
			if allowed = err == nil && mask[ids[i]/32]>>(ids[i]%32)&1 == 1; allowed {
				err = m.Take(ids[i])
			}
			o.Masks = append(o.Masks, time.Since(start))
			if err != nil {
				return outcome{Refusal: "while matching: " + err.Error()}
			}
		}
		o.Accepted = append(o.Accepted, allowed)
	}
	return o
}

package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tokenizer"
)

func tokenize(ctx context.Context, c *console, args []string) error {
	fs := c.flags("tokenize", "[flags] < TEXT")
	var name string
	addNameFlag(fs, &name)
	noBOS := fs.Bool("no-bos", false, "leave out the tokens that the model puts around a text")
	noSpecial := fs.Bool("no-special", false, "treat special tokens written in the text as plain text")
	if err := c.parseFlagsOnly(fs, args); err != nil {
		return err
	}
	t, err := llm.OpenTokenizer(ctx, name, llm.Options{Hub: c.hub()})
	if err != nil {
		return err
	}
	text, err := c.readExact(ctx, "-")
	if err != nil {
		return err
	}
	ids, err := t.Encode(text, tokenizer.EncodeOptions{AddSpecial: !*noBOS, ParseSpecial: !*noSpecial})
	if err != nil {
		return err
	}
	return c.printJSON(append([]int32{}, ids...))
}

// parseInts reads integers apart by commas or spaces, in brackets or not.
func parseInts[T int | int32](text string) ([]T, error) {
	var list []T
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",[] \t\r\n", r) }) {
		n, err := strconv.ParseUint(field, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%q is not a whole number from 0 to %d", field, math.MaxInt32)
		}
		list = append(list, T(n))
	}
	if len(list) == 0 {
		return nil, errors.New("the list is empty")
	}
	return list, nil
}

func logits(ctx context.Context, c *console, args []string) error {
	fs := c.flags("logits", "-tokens 1,2,3 [flags]")
	model := addModelFlags(fs)
	list := fs.String("tokens", "", "the `ids`, apart by commas; - reads them from standard input")
	from := fs.Int("from", -1, "print a line for this `position` and each later one; negative counts from the end")
	raw := fs.Bool("binary", false, "write little-endian float32 instead of JSON")
	err := c.parseFlagsOnly(fs, args)
	if err == nil && *list == "-" {
		*list, err = c.readText(ctx, "-")
	}
	if err != nil {
		return err
	}
	tokens, err := parseInts[int32](*list)
	if err != nil {
		return usagef("-tokens: %v", err)
	}
	if *from < -len(tokens) || *from >= len(tokens) {
		return usagef("-from is %d, but there are %d tokens", *from, len(tokens))
	}
	model.options.NoTokenizer = true
	return model.useFor(ctx, c, llm.TaskGenerate, func(m *llm.Model) error {
		out := bufio.NewWriterSize(c.out, 1<<20)
		var line []byte
		for row, err := range m.Logits(ctx, tokens, (*from+len(tokens))%len(tokens)) {
			if err == nil {
				line, err = appendRow(line[:0], row, *raw)
			}
			if err == nil {
				_, err = out.Write(line)
			}
			if err != nil {
				return err
			}
		}
		return out.Flush()
	})
}

func appendRow(line []byte, row []float32, raw bool) ([]byte, error) {
	if raw {
		return binary.Append(line, binary.LittleEndian, row)
	}
	line = append(line, '[')
	for id, v := range row {
		if math.IsInf(float64(v), 0) {
			return nil, fmt.Errorf("the logit of token %d is %v, which JSON cannot hold: use -binary", id, v)
		}
		line = append(strconv.AppendFloat(line, float64(v), 'g', -1, 32), ',')
	}
	return append(line[:len(line)-1], "]\n"...), nil
}

func perplexity(ctx context.Context, c *console, args []string) error {
	fs := c.flags("perplexity", "[flags] FILE")
	model := addModelFlags(fs)
	limit := fs.Int("n", 0, "use only this many `tokens` from the start (default all)")
	window := fs.Int("window", 2048, "the `tokens` of each piece, which starts with no context; at most the model's context")
	asJSON := fs.Bool("json", false, "print a JSON object")
	if err := c.parse(fs, args); err != nil {
		return err
	}
	if fs.NArg() != 1 {
		return usagef("perplexity takes one text file, or - for standard input")
	}
	if *limit < 0 || *limit == 1 || *window < 2 {
		return usagef("-n and -window must be at least 2")
	}
	text, err := c.readExact(ctx, fs.Arg(0))
	if err != nil {
		return err
	}
	return model.useFor(ctx, c, llm.TaskGenerate, func(m *llm.Model) error {
		if m.Tokenizer() == nil {
			return tokenizer.ErrNotFound
		}
		tokens, err := m.Tokenizer().Encode(text, tokenizer.EncodeOptions{AddSpecial: true})
		if err != nil {
			return err
		}
		if *limit > 0 {
			tokens = tokens[:min(*limit, len(tokens))]
		}
		if len(tokens) < 2 {
			return fmt.Errorf("%s has %d tokens; perplexity needs at least 2", inputName(fs.Arg(0)), len(tokens))
		}
		value, err := c.measurePerplexity(ctx, m, tokens, max(min(*window, m.Info().Context), 2))
		if err != nil {
			return err
		}
		if *asJSON {
			return c.printJSON(map[string]any{"perplexity": value, "tokens": len(tokens)})
		}
		return c.print(fmt.Sprintf("%.4f\n", value))
	})
}

// measurePerplexity scores every token but the first, once each. Pieces overlap by one token, for
// which a model that starts with BOS gets that instead.
func (c *console) measurePerplexity(ctx context.Context, m *llm.Model, tokens []int32, window int) (float64, error) {
	bos, hasBOS := m.Tokenizer().BOS()
	started := time.Now()
	var loss float64
	scored := 0
	for scored < len(tokens)-1 {
		piece := slices.Clone(tokens[scored:min(scored+window, len(tokens))])
		if hasBOS && tokens[0] == bos {
			piece[0] = bos
		}
		for row, err := range m.Logits(ctx, piece[:len(piece)-1], 0) {
			if err != nil {
				return 0, err
			}
			scored++
			if int(tokens[scored]) >= len(row) {
				return 0, fmt.Errorf("the text has token %d, but the model's ids are 0 to %d", tokens[scored], len(row)-1)
			}
			loss += surprise(row, tokens[scored])
		}
		c.note("%d of %d tokens: %.4f (%.1f s)", scored+1, len(tokens), math.Exp(loss/float64(scored)), time.Since(started).Seconds())
	}
	return math.Exp(loss / float64(scored)), nil
}

// surprise returns the negative log-probability of an id.
func surprise(logits []float32, id int32) float64 {
	var sum float64
	top := float64(slices.Max(logits))
	for _, v := range logits {
		sum += math.Exp(float64(v) - top)
	}
	return top + math.Log(sum) - float64(logits[id])
}

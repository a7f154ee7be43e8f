package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/weft/weft/llm"
)

// An embedded text is a line of the output of weft embed.
type embedded struct {
	Index     int       `json:"index"`
	Embedding []float32 `json:"embedding"`
}

func embed(ctx context.Context, c *console, args []string) error {
	fs := c.flags("embed", "[flags] [TEXT...]")
	model := addEncoderFlags(fs, llm.DefaultEmbedder)
	model.addPoolingFlag(fs)
	var opt llm.EmbedOptions
	fs.StringVar(&opt.PromptName, "prompt", "", "put the model's prompt of this `name` before each text: query, document, or another that weft info lists")
	fs.StringVar(&opt.Prefix, "prefix", "", "put this `text` before each text instead")
	fs.BoolVar(&opt.Truncate, "truncate", false, "cut the end off a text that is too long, instead of failing")
	fs.IntVar(&opt.Dimensions, "dimensions", 0, "keep only this `number` of each vector's values (default all)")
	file := fs.String("f", "", "read the texts from this `file`, one a line; - is standard input")
	if err := c.parse(fs, args); err != nil {
		return err
	}
	if opt.Dimensions < 0 {
		return usagef("-dimensions cannot be negative")
	}
	if opt.PromptName != "" && opt.Prefix != "" {
		return usagef("give -prompt or -prefix, not both")
	}
	source, err := c.openTexts(fs.Args(), *file)
	if err != nil {
		return err
	}
	defer source.close()
	return model.useFor(ctx, c, llm.TaskEmbed, func(m *llm.Model) error {
		return source.process(ctx, func(first int, texts []string) error {
			result, err := m.Embed(ctx, texts, opt)
			if err != nil {
				return err
			}
			lines := make([]embedded, len(texts))
			for i, vector := range result.Vectors {
				lines[i] = embedded{Index: first + i, Embedding: vector}
			}
			return printJSONLines(c.out, lines)
		})
	})
}

// A ranked document is a line of the output of weft rerank.
type ranked struct {
	Index     int     `json:"index"`
	Relevance float64 `json:"relevance"`
	Score     float64 `json:"score"`
	Text      string  `json:"text"`
}

func rerank(ctx context.Context, c *console, args []string) error {
	fs := c.flags("rerank", "[flags] QUERY [DOCUMENT...]")
	model := addEncoderFlags(fs, llm.DefaultReranker)
	var opt llm.RerankOptions
	fs.IntVar(&opt.TopN, "n", 0, "print only this `number` of the best documents (default all)")
	fs.BoolVar(&opt.Truncate, "truncate", false, "shorten a query and a document that are too long together, instead of failing")
	file := fs.String("f", "", "read the documents from this `file`, one a line; - is standard input")
	if err := c.parse(fs, args); err != nil {
		return err
	}
	if fs.NArg() == 0 {
		return usagef("rerank takes a query, and then the documents")
	}
	if opt.TopN < 0 {
		return usagef("-n cannot be negative")
	}
	source, err := c.openTexts(fs.Args()[1:], *file)
	if err != nil {
		return err
	}
	defer source.close()
	return model.useFor(ctx, c, llm.TaskRerank, func(m *llm.Model) error {
		var best []ranked
		err := source.process(ctx, func(first int, documents []string) error {
			ranking, err := m.Rerank(ctx, fs.Arg(0), documents, opt)
			for _, r := range ranking.Results {
				best = append(best, ranked{Index: first + r.Index, Relevance: r.Relevance, Score: r.Score, Text: documents[r.Index]})
			}
			if opt.TopN > 0 {
				best = bestFirst(best)[:min(opt.TopN, len(best))]
			}
			return err
		})
		if err != nil {
			return err
		}
		return printJSONLines(c.out, bestFirst(best))
	})
}

func bestFirst(documents []ranked) []ranked {
	slices.SortStableFunc(documents, func(a, b ranked) int { return cmp.Compare(b.Score, a.Score) })
	return documents
}

func printJSONLines[T any](out io.Writer, lines []T) error {
	buffered := bufio.NewWriter(out)
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)
	for _, line := range lines {
		if err := encoder.Encode(line); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

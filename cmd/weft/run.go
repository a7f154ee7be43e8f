package main

import (
	"context"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/llm"
)

// session is one use of "weft run".
type session struct {
	*console
	model   *llm.Model
	options llm.GenerateOptions
	system  string
	raw     bool
}

func addGenerateFlags(fs *flag.FlagSet, opt *llm.GenerateOptions) {
	fs.IntVar(&opt.MaxTokens, "n", 0, "the most `tokens` to generate (default until the model stops)")
	fs.Float64Var(&opt.Temperature, "temp", 0, "the sampling temperature; 0 is greedy")
	fs.IntVar(&opt.TopK, "top-k", 0, "sample from this many of the likeliest tokens")
	fs.Float64Var(&opt.TopP, "top-p", 1, "sample from the tokens that hold this share of the probability")
	fs.Float64Var(&opt.MinP, "min-p", 0, "sample from the tokens at least this fraction as likely as the best")
	fs.Float64Var(&opt.RepeatPenalty, "repeat-penalty", 1, "divides the logits of the tokens seen so far")
	fs.Float64Var(&opt.PresencePenalty, "presence-penalty", 0, "taken from the logit of each token in the answer")
	fs.Float64Var(&opt.FrequencyPenalty, "frequency-penalty", 0, "taken from it for each time that it appears")
	fs.Func("seed", "an `integer` that makes sampling repeatable", func(s string) error {
		seed, err := strconv.ParseInt(s, 10, 64)
		opt.Seed = &seed
		return err
	})
	fs.Func("stop", "end the answer before this `text`; may be repeated", func(s string) error {
		opt.Stop = append(opt.Stop, s)
		return nil
	})
}

// checkSampling reports the commonest slips as wrong usage, by the flag's name and before a model is loaded.
func checkSampling(opt *llm.GenerateOptions) error {
	if opt.MaxTokens < 0 || opt.TopK < 0 || !(opt.Temperature >= 0 && opt.RepeatPenalty >= 0) {
		return usagef("-n, -temp, -top-k and -repeat-penalty cannot be negative")
	}
	if !(min(opt.TopP, opt.MinP) >= 0 && max(opt.TopP, opt.MinP) <= 1) {
		return usagef("-top-p and -min-p go from 0 to 1")
	}
	return nil
}

func runPrompt(ctx context.Context, c *console, args []string) error {
	s := &session{console: c}
	fs := c.flags("run", "[flags] [PROMPT]")
	model := addModelFlags(fs)
	addGenerateFlags(fs, &s.options)
	fs.BoolVar(&s.raw, "raw", false, "continue the prompt as it is, with no chat template")
	fs.StringVar(&s.system, "system", "", "a system `message`")
	file := fs.String("f", "", "read the prompt from this `file`; - is standard input")
	if err := c.parse(fs, args); err != nil {
		return err
	}
	if err := checkSampling(&s.options); err != nil {
		return err
	}
	prompt, given := strings.Join(fs.Args(), " "), fs.NArg() > 0
	switch {
	case *file != "" && given:
		return usagef("give a prompt or -f, not both")
	case s.raw && s.system != "":
		return usagef("-raw has no system message")
	}
	if prompt == "-" || s.raw && *file == "" && !given && !isTerminal(c.in) {
		*file = "-"
	}
	if *file != "" {
		var err error
		if prompt, err = c.readText(ctx, *file); err != nil {
			return err
		}
	}
	started := time.Now()
	return model.use(ctx, c, func(m *llm.Model) error {
		s.model = m
		loaded := fmt.Sprintf("%s on %s, loaded in %.2f s", m.Info().Name, deviceText(m), time.Since(started).Seconds())
		if note := unusedGPUNote(m.Device(), hasNVIDIAGPU); note != "" {
			loaded += "\n" + note
		}
		if !s.raw && !m.Info().HasChatTemplate && s.system == "" {
			s.raw = true
			loaded += "\nthe model has no chat template, so it continues the prompt as with -raw"
		}
		if *file == "" && !given {
			c.note("%s", loaded)
			return runChat(ctx, s)
		}
		// The notes come last, so that a failure is the only line.
		result, err := s.show(s.ask(ctx, nil, prompt), func() {})
		if err == nil {
			c.note("%s\n%s", loaded, summary(result))
		}
		return err
	})
}

// ask returns the answer to a prompt that follows the earlier turns of a conversation.
func (s *session) ask(ctx context.Context, earlier []turn, prompt string) llm.Stream {
	if s.raw {
		return s.model.Generate(ctx, prompt, s.options)
	}
	var messages []llm.Message
	if s.system != "" {
		messages = append(messages, llm.Message{Role: "system", Content: s.system})
	}
	for _, t := range earlier {
		messages = append(messages, llm.Message{Role: "user", Content: t.question}, llm.Message{Role: "assistant", Content: t.answer})
	}
	return s.model.Chat(ctx, append(messages, llm.Message{Role: "user", Content: prompt}), s.options)
}

// show prints an answer as it comes, and calls begin before its first piece.
// With an error, the result holds only the text that came before.
func (s *session) show(stream llm.Stream, begin func()) (*llm.Result, error) {
	var text strings.Builder
	var result *llm.Result
	begun := false
	for chunk, err := range stream {
		if err == nil {
			if !begun {
				begin()
			}
			text.WriteString(chunk.Text)
			begun, result, err = true, chunk.Result, s.print(chunk.Text)
		}
		if err != nil {
			if begun {
				_ = s.print("\n") // the error gets a line of its own
			}
			return &llm.Result{Text: text.String()}, err
		}
	}
	return result, s.print("\n")
}

func summary(r *llm.Result) string {
	u, t := r.Usage, r.Timings
	text := fmt.Sprintf("prompt: %d tokens (%d cached) in %.3f s; answer: %d tokens", u.PromptTokens, u.CachedTokens, t.Prompt.Seconds(), u.CompletionTokens)
	if t.Decode > 0 {
		text += fmt.Sprintf(" at %.1f tokens/s", float64(u.CompletionTokens-1)/t.Decode.Seconds())
	}
	if r.FinishReason == llm.FinishLength {
		text += ", ended by -n or the context"
	}
	return text
}

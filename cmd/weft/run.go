package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm"
)

// session is one use of "weft run".
type session struct {
	*console
	model   *llm.Model
	options llm.GenerateOptions
	history []llm.Message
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
	system := fs.String("system", "", "a system `message`")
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
	case s.raw && *system != "":
		return usagef("-raw has no system message")
	case *system != "":
		s.history = []llm.Message{{Role: "system", Content: *system}}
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
		if !s.raw && !m.Info().HasChatTemplate && *system == "" {
			s.raw = true
			loaded += "\nthe model has no chat template, so it continues the prompt as with -raw"
		}
		if *file == "" && !given {
			c.note("%s", loaded)
			return s.chat(ctx)
		}
		// The notes come last, so that a failure is the only line.
		result, err := s.answer(ctx, prompt)
		if err == nil {
			c.note("%s\n%s", loaded, summary(result))
		}
		return err
	})
}

// answer streams the answer to one prompt, and adds both to the history.
func (s *session) answer(ctx context.Context, prompt string) (result *llm.Result, err error) {
	messages := append(s.history[:len(s.history):len(s.history)], llm.Message{Role: "user", Content: prompt})
	stream := s.model.Chat(ctx, messages, s.options)
	if s.raw {
		stream = s.model.Generate(ctx, prompt, s.options)
	}
	started := false
	for chunk, err := range stream {
		if err != nil && started {
			_ = s.print("\n") // the error gets a line of its own
		}
		if err == nil {
			started, result, err = true, chunk.Result, s.print(chunk.Text)
		}
		if err != nil {
			return nil, err
		}
	}
	s.history = append(messages, llm.Message{Role: "assistant", Content: result.Text})
	return result, s.print("\n")
}

// chat answers each line of standard input in turn.
func (s *session) chat(ctx context.Context) error {
	interactive, opening := isTerminal(s.in), s.history
	if interactive {
		s.note("/clear forgets the conversation; /exit or Ctrl-D leaves.")
	}
	nextLine := lineReader(s.in, interactive)
	var err error
	for err == nil {
		if interactive {
			s.status("> ")
		}
		var line string
		line, err = interruptible(ctx, nextLine)
		switch line = strings.TrimSpace(line); line {
		case "":
		case "/exit":
			return nil
		case "/clear":
			s.history = opening
		default:
			result, err := s.answer(ctx, line)
			switch {
			case interactive && errors.Is(err, llm.ErrContextLength):
				s.note("%s; /clear starts again", oneLine(err))
			case err != nil:
				return err
			default:
				s.note("%s", summary(result))
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("standard input: %w", err)
}

// lineReader returns a function that reads the next line of standard input.
func lineReader(in io.Reader, interactive bool) func() (string, error) {
	if !interactive {
		return jsonfile.Lines(in)
	}
	// A terminal gives UTF-8, and the decoder would hold back a short first line to see whether it is a byte order mark.
	terminal := bufio.NewReader(in)
	return func() (string, error) { return terminal.ReadString('\n') }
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

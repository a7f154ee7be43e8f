// Package langchaingo makes a Weft model a model or an embedder of the langchaingo framework, in the same process.
package langchaingo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/tmc/langchaingo/callbacks"
	"github.com/tmc/langchaingo/llms"

	"github.com/weft/weft/llm"
)

// LLM is an [llms.Model]. It is safe for concurrent use. Its errors wrap those of [llm.Chat].
type LLM struct {
	// CallbacksHandler, if set, is told of the start of each call, and of its end or its error.
	CallbacksHandler callbacks.Handler

	runner   llm.Runner
	defaults llm.GenerateOptions
}

var _ llms.Model = (*LLM)(nil)

// New returns a model that runs on an [llm.Model], a wrapper or a fake. The options of a call overrule the defaults.
func New(runner llm.Runner, defaults llm.GenerateOptions) *LLM {
	return &LLM{runner: runner, defaults: defaults}
}

// Call answers one message of the user's.
func (m *LLM) Call(ctx context.Context, prompt string, options ...llms.CallOption) (string, error) {
	return llms.GenerateFromSinglePrompt(ctx, m, prompt, options...)
}

// GenerateContent answers a conversation. Of several candidates, the streaming functions see only the first.
func (m *LLM) GenerateContent(
	ctx context.Context, messages []llms.MessageContent, options ...llms.CallOption,
) (*llms.ContentResponse, error) {
	handler := m.CallbacksHandler
	if handler == nil {
		handler = callbacks.SimpleHandler{}
	}
	handler.HandleLLMGenerateContentStart(ctx, messages)
	results, err := m.generate(ctx, messages, options)
	if err != nil {
		err = classify(err)
		handler.HandleLLMError(ctx, err)
		return nil, err
	}
	response := newResponse(results)
	handler.HandleLLMGenerateContentEnd(ctx, response)
	return response, nil
}

func (m *LLM) generate(ctx context.Context, input []llms.MessageContent, options []llms.CallOption) ([]llm.Result, error) {
	opt := m.defaults
	call, err := applyOptions(&opt, options)
	if err != nil {
		return nil, err
	}
	messages, err := convertMessages(input)
	if err != nil {
		return nil, err
	}
	request := llm.Request{Prompts: []llm.Prompt{{Messages: messages}}, Choices: cmp.Or(call.N, call.CandidateCount, 1), Options: opt}
	candidates := map[int]recording{}
	for piece, err := range m.runner.Run(ctx, request) {
		if err == nil && piece.Choice == 0 {
			err = stream(ctx, call, piece.Chunk)
		}
		if err != nil {
			return nil, err
		}
		candidates[piece.Choice] = append(candidates[piece.Choice], piece.Chunk)
	}
	results := make([]llm.Result, max(len(candidates), 1))
	for i := range results {
		if results[i], err = llm.Chat(ctx, candidates[i], messages, opt).Collect(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// A recording is the chunks of one candidate. Played to llm.Chat, it is joined and judged as a single answer is.
type recording []llm.Chunk

func (r recording) Run(context.Context, llm.Request) iter.Seq2[llm.Piece, error] {
	return func(yield func(llm.Piece, error) bool) {
		for _, chunk := range r {
			if !yield(llm.Piece{Chunk: chunk}, nil) {
				return
			}
		}
	}
}

// stream hands a chunk's text and reasoning to the call's streaming functions.
func stream(ctx context.Context, call *llms.CallOptions, chunk llm.Chunk) (err error) {
	if call.StreamingFunc != nil && chunk.Text != "" {
		err = call.StreamingFunc(ctx, []byte(chunk.Text))
	}
	if err == nil && call.StreamingReasoningFunc != nil && chunk.Reasoning+chunk.Text != "" {
		err = call.StreamingReasoningFunc(ctx, []byte(chunk.Reasoning), []byte(chunk.Text))
	}
	if err != nil {
		return fmt.Errorf("the streaming function: %w", err)
	}
	return nil
}

// classify gives an error the code by which functions such as llms.IsTokenLimitError know it.
func classify(err error) error {
	var code llms.ErrorCode
	switch {
	case errors.Is(err, llm.ErrContextLength):
		code = llms.ErrCodeTokenLimit
	case errors.Is(err, llm.ErrInvalid):
		code = llms.ErrCodeInvalidRequest
	case errors.Is(err, llm.ErrBusy):
		code = llms.ErrCodeRateLimit
	case errors.Is(err, llm.ErrClosed), errors.Is(err, llm.ErrUnhealthy):
		code = llms.ErrCodeProviderUnavailable
	case errors.Is(err, context.Canceled):
		code = llms.ErrCodeCanceled
	case errors.Is(err, context.DeadlineExceeded):
		code = llms.ErrCodeTimeout
	default:
		return err
	}
	return llms.NewError(code, "weft", err.Error()).WithCause(err)
}

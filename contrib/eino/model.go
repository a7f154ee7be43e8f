// Package eino makes a Weft model a chat model or an embedder of the eino framework, in the same process.
package eino

import (
	"context"
	"iter"

	"github.com/cloudwego/eino/callbacks"
	"github.com/cloudwego/eino/components"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/weft/weft/llm"
)

// ChatModel is a [model.ToolCallingChatModel]. It is safe for concurrent use. Its errors are those of [llm.Chat].
type ChatModel struct {
	runner   llm.Runner
	defaults llm.GenerateOptions
	tools    []*schema.ToolInfo // nil leaves the tools of defaults
}

var (
	_ model.ToolCallingChatModel = (*ChatModel)(nil)
	_ components.Typer           = (*ChatModel)(nil)
	_ components.Checker         = (*ChatModel)(nil)
)

// New returns a chat model that runs on an [llm.Model], a wrapper or a fake. The options of a call overrule the defaults.
func New(runner llm.Runner, defaults llm.GenerateOptions) *ChatModel {
	return &ChatModel{runner: runner, defaults: defaults}
}

// GetType names the component to eino's callbacks.
func (m *ChatModel) GetType() string { return "Weft" }

// IsCallbacksEnabled tells a graph that the component calls its callbacks itself.
func (m *ChatModel) IsCallbacksEnabled() bool { return true }

// WithTools returns a copy that offers these tools to the model.
func (m *ChatModel) WithTools(tools []*schema.ToolInfo) (model.ToolCallingChatModel, error) {
	if _, err := convertTools(tools); err != nil {
		return nil, err
	}
	bound := *m
	bound.tools = append([]*schema.ToolInfo{}, tools...)
	return &bound, nil
}

// Generate answers a conversation.
func (m *ChatModel) Generate(ctx context.Context, input []*schema.Message, opts ...model.Option) (*schema.Message, error) {
	ctx, c, err := m.start(ctx, input, opts)
	if err != nil {
		return nil, failed(ctx, err)
	}
	result, err := llm.Chat(ctx, m.runner, c.messages, c.options).Collect()
	if err != nil {
		return nil, failed(ctx, err)
	}
	message := c.wholeMessage(&result)
	callbacks.OnEnd(ctx, c.output(message))
	return message, nil
}

// Stream answers a conversation in pieces, of which the last has the finish reason and the usage. It returns once the
// first is there, so a refusal is its error and not the stream's. Closing the stream cancels the request.
func (m *ChatModel) Stream(
	ctx context.Context, input []*schema.Message, opts ...model.Option,
) (*schema.StreamReader[*schema.Message], error) {
	ctx, c, err := m.start(ctx, input, opts)
	if err != nil {
		return nil, failed(ctx, err)
	}
	next, stop := iter.Pull2(iter.Seq2[llm.Chunk, error](llm.Chat(ctx, m.runner, c.messages, c.options)))
	chunk, err, more := next()
	if err != nil {
		stop()
		return nil, failed(ctx, err)
	}
	chunks, writer := schema.Pipe[llm.Chunk](0)
	go func() {
		defer writer.Close()
		defer stop()
		// Only Send can tell that the reader has closed, so chunks with nothing to show are sent too.
		for more && !writer.Send(chunk, err) {
			chunk, err, more = next()
		}
	}()

	outputs := schema.StreamReaderWithConvert(chunks, func(chunk llm.Chunk) (callbacks.CallbackOutput, error) {
		if message := c.chunkMessage(chunk); message != nil {
			return c.output(message), nil
		}
		return nil, schema.ErrNoValue
	})
	_, outputs = callbacks.OnEndWithStreamOutput(ctx, outputs)
	return schema.StreamReaderWithConvert(outputs, func(output callbacks.CallbackOutput) (*schema.Message, error) {
		return model.ConvCallbackOutput(output).Message, nil
	}), nil
}

// A call is one use of Generate or Stream, in Weft's terms.
type call struct {
	messages []llm.Message
	options  llm.GenerateOptions
	config   *model.Config // for the callbacks
}

// start converts a call, and tells the callbacks of it even if that fails.
func (m *ChatModel) start(ctx context.Context, input []*schema.Message, opts []model.Option) (context.Context, *call, error) {
	common := model.GetCommonOptions(&model.Options{Tools: m.tools}, opts...)
	c := &call{options: m.defaults}
	model.GetImplSpecificOptions(&c.options, opts...)
	err := applyCommon(&c.options, common)
	if err == nil {
		c.messages, err = convertMessages(input)
	}
	c.config = &model.Config{
		MaxTokens: c.options.MaxTokens, Stop: c.options.Stop,
		Temperature: float32(c.options.Temperature), TopP: float32(c.options.TopP),
	}
	if described, ok := m.runner.(interface{ Info() llm.Info }); ok {
		c.config.Model = described.Info().Name
	}
	ctx = callbacks.EnsureRunInfo(ctx, m.GetType(), components.ComponentOfChatModel)
	ctx = callbacks.OnStart(ctx, &model.CallbackInput{
		Messages: input, Tools: common.Tools, ToolChoice: common.ToolChoice, Config: c.config,
	})
	return ctx, c, err
}

// failed tells the callbacks of an error, and returns it.
func failed(ctx context.Context, err error) error {
	callbacks.OnError(ctx, err)
	return err
}

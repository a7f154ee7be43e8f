package llm

import (
	"context"
	"errors"
	"io/fs"
	"iter"

	"github.com/weft/weft"
)

var errPending = errors.New("llm: the engine is not in yet")

// Model is an open model.
type Model struct{}

// Open loads a GGUF file, a Hugging Face folder or a hub name. An empty name means DefaultModel.
func Open(ctx context.Context, name string, opt Options) (*Model, error) { return nil, errPending }

// OpenFS is Open for a file or folder of fsys.
func OpenFS(ctx context.Context, fsys fs.FS, name string, opt Options) (*Model, error) {
	return nil, errPending
}

// Generate continues a text.
func (m *Model) Generate(ctx context.Context, prompt string, opt GenerateOptions) Stream { return nil }

// GenerateTokens continues a list of ids.
func (m *Model) GenerateTokens(ctx context.Context, prompt []int32, opt GenerateOptions) Stream {
	return nil
}

// Chat answers a conversation.
func (m *Model) Chat(ctx context.Context, messages []Message, opt GenerateOptions) Stream { return nil }

// Logits yields the logits of positions from to len(tokens)-1.
func (m *Model) Logits(ctx context.Context, tokens []int32, from int) iter.Seq2[[]float32, error] {
	return nil
}

// Info describes the model.
func (m *Model) Info() Info { return Info{} }

// Device describes the device.
func (m *Model) Device() weft.Info { return weft.Info{} }

// Stats returns a snapshot.
func (m *Model) Stats() Stats { return Stats{} }

// Health returns nil, or an error that matches ErrUnhealthy or ErrClosed.
func (m *Model) Health() error { return errPending }

// Close frees the model.
func (m *Model) Close() error { return nil }

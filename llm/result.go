package llm

import (
	"cmp"
	"math"
	"time"

	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

// Chunk is the next piece of an answer. There is one for each token, as a rule, and a final one.
type Chunk struct {
	// Text is valid UTF-8, and the texts of all chunks join to Result.Text. It is empty while the
	// bytes of a character or the start of a possible stop string are held back.
	Text string
	// Reasoning is the next of the model's thoughts, and ToolCalls the next pieces of its calls.
	Reasoning string
	ToolCalls []ToolCallDelta
	// Tokens are those generated since the last chunk. They must not be changed.
	Tokens []Token
	// Result is set in the last chunk alone.
	Result *Result
}

// Token is a generated token or one of its alternatives.
type Token struct {
	ID int32
	// Text is the token's own bytes, which may be part of a character. It is filled in with Logprob.
	Text string
	// Logprob is the natural logarithm of the probability that the model gave the token, before
	// any bias, penalty or temperature. It is filled in if GenerateOptions asks for it.
	Logprob float64
	// Top lists the likeliest tokens at this position, best first.
	Top []Token
}

// Result is a finished answer.
type Result struct {
	Text string // empty if the model has no tokenizer
	// Tokens leaves out the token with which the model ended its turn, and keeps those of a stop string.
	Tokens       []Token
	FinishReason FinishReason
	Usage        Usage
	Timings      Timings

	Reasoning string
	// ToolCalls are the calls that the model made. With FinishLength, the last may be unfinished.
	ToolCalls []ToolCall
	// StopString is the one of GenerateOptions.Stop that ended the answer, if one did.
	StopString string
	// Dropped counts the messages that GenerateOptions.DropOldTurns left out.
	Dropped int

	inCall bool // the answer ended in a call, perhaps before its name
}

// Message returns the answer as the conversation's next turn.
func (r Result) Message() Message {
	return Message{Role: "assistant", Content: r.Text, Reasoning: r.Reasoning, ToolCalls: NewToolCalls(r.ToolCalls...)}
}

// FinishReason says why an answer ended.
type FinishReason string

// The finish reasons, spelt as in the OpenAI API.
const (
	FinishStop   FinishReason = "stop"   // the model ended its turn, or a stop string appeared
	FinishLength FinishReason = "length" // MaxTokens was reached, the context is full, or a constrained answer or a call was cut off

	FinishToolCalls FinishReason = "tool_calls" // the model ended its turn with calls, and waits for their results
)

// Usage counts the tokens of a request.
type Usage struct {
	PromptTokens     int
	CachedTokens     int // of PromptTokens, those that an earlier request had already computed
	CompletionTokens int // the token that ended the turn included
	ReasoningTokens  int // of CompletionTokens
}

// Timings splits the time of a request. It is taken as tokens are computed, not as they are read.
type Timings struct {
	Queue  time.Duration // waiting to join the batch
	Prompt time.Duration // from then to the first token
	Decode time.Duration // from the first token to the last
}

// Stats is a snapshot of a model's load, and its totals since Open.
type Stats struct {
	Running int // requests in the batch
	Queued  int // requests that wait for a place or for pages

	Pages       int // of the key/value cache, each of [weft.PageSize] positions in every layer
	PagesInUse  int // held by running requests
	PagesCached int // not in use, but kept for the prefix that they hold

	Requests        int64 // accepted
	Rejected        int64 // refused with ErrBusy
	Preemptions     int64 // times that a request gave up its pages, to be recomputed
	Steps           int64
	PromptTokens    int64
	CachedTokens    int64 // of PromptTokens
	GeneratedTokens int64

	DeviceBytes int64 // weights, cache and working space; a CPU's cache counts in full, used or not
}

// Info describes a model.
type Info struct {
	Name         string // the hub name, or the last element of the path
	Format       string // "gguf" or "safetensors"
	Architecture string // the family, such as "llama" or "gemma3"

	Layers, Hidden, FeedForward int
	Heads, KVHeads, HeadDim     int
	Vocabulary                  int
	// A mixture has so many Experts of that width in a layer, of which ActiveExperts work on each token. Other models have 0.
	Experts, ActiveExperts, ExpertWidth int
	// Context is the most tokens in a prompt and its answer: for an open Model the limit in force.
	Context int
	// MaxBatch is the most requests that an open Model runs at once.
	MaxBatch int

	Parameters int64
	// ActiveParameters is Parameters less those of the experts that a token does not choose.
	ActiveParameters int64
	WeightTypes      []string // such as "Q4_K", the one with the most bytes first
	WeightBytes      int64
	// StepBytes is the part of WeightBytes that a step of one token reads: all but an untied embedding table and the
	// experts that are not chosen.
	StepBytes int64
	// CacheBytesPerToken is what one position takes in a 16-bit key/value cache, until it leaves a layer's window.
	CacheBytesPerToken int64

	HasTokenizer, HasChatTemplate bool
	// Sampling is what the model's makers suggest, in generation_config.json or the GGUF file.
	Sampling Sampling
	// LeftOut describes what the checkpoint holds beside the text model, which is not loaded: "vision tower", "audio tower",
	// "draft head", and a few words on any other tensors.
	LeftOut []string

	keeps  state.Needs
	routed nn.Routed
}

// Sampling holds the settings of [GenerateOptions] that a model can suggest. One that it does not is 0.
type Sampling struct {
	Temperature, TopP, MinP, RepeatPenalty float64
	TopK                                   int
}

// fill gives the options each setting that they leave at 0.
func (s Sampling) fill(o *GenerateOptions) {
	o.Temperature = cmp.Or(o.Temperature, s.Temperature)
	o.TopK = cmp.Or(o.TopK, s.TopK)
	o.TopP = cmp.Or(o.TopP, s.TopP)
	o.MinP = cmp.Or(o.MinP, s.MinP)
	o.RepeatPenalty = cmp.Or(o.RepeatPenalty, s.RepeatPenalty)
}

// addExperts takes the experts that a token does not choose out of the figures for one token.
func (info *Info) addExperts(r nn.Routed) {
	info.routed = r
	info.Experts, info.ActiveExperts, info.ExpertWidth = r.Count, r.Active, r.Width
	info.ActiveParameters = info.Parameters - int64(math.Round(r.Unused(1)*float64(r.Parameters)))
	info.StepBytes -= int64(math.Round(r.Unused(1) * float64(r.Bytes)))
}

// BatchBytes is StepBytes for a step of so many tokens. For a mixture it is an estimate, which takes all experts to be
// equally likely.
func (info Info) BatchBytes(tokens int) int64 {
	r := info.routed
	return info.StepBytes + int64(math.Round((r.Unused(1)-r.Unused(max(tokens, 1)))*float64(r.Bytes)))
}

// CacheBytes returns what a sequence of that many tokens takes in a 16-bit key/value cache. A layer with a sliding window
// keeps that window alone. A cache holds whole pages, so a budget for the sequence must be a little larger.
// The state of recurrent layers counts too, which is the same for any number of tokens, even 0.
func (info Info) CacheBytes(tokens int) (bytes int64) {
	const keyAndValue, halfBytes = 2, 2
	bytes = info.keeps.SlotBytes()
	for _, layer := range info.keeps.Caches {
		kept := min(tokens, cmp.Or(layer.Window, tokens))
		bytes += int64(kept) * int64(layer.KVHeads) * int64(layer.HeadDim) * keyAndValue * halfBytes
	}
	return bytes
}

package httpapi

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/weft/weft/internal/budget"
	"github.com/weft/weft/llm"
)

const (
	budgetBytes    = 64 << 20
	allowanceBytes = 1 << 20
	maxSmallBody   = 1 << 20

	// What a body takes, for each of its bytes.
	readingPerByte = 2
	parsingPerByte = 8
)

// MaxHeldBytes bounds what one request holds of its answers.
const MaxHeldBytes = 48 << 20

// Memory is what a site's requests share. The budgets are apart, so that slow uploads of the largest bodies hold up
// neither the usual prompts nor any answer.
type Memory struct{ SmallBodies, LargeBodies, Answers *budget.Budget }

func newMemory() Memory {
	return Memory{
		SmallBodies: budget.New(budgetBytes, allowanceBytes),
		LargeBodies: budget.New(budgetBytes, allowanceBytes),
		Answers:     budget.New(budgetBytes, allowanceBytes),
	}
}

func (m Memory) leaseForBody(r *http.Request) *budget.Lease {
	if r.ContentLength < 0 || r.ContentLength > maxSmallBody {
		return m.LargeBodies.Lease()
	}
	return m.SmallBodies.Lease()
}

var errNoMemory = Refusal(http.StatusTooManyRequests, "rate_limit_exceeded", "", "other large requests have taken the memory that this one needs")

// Reserve sets what the request takes, from its body to its prompts. It waits for room as long as it would for the client.
func (x *Exchange) Reserve(bytes int64) error {
	ctx, cancel := context.WithTimeoutCause(x.Context, x.readTimeout(), errNoMemory)
	defer cancel()
	return x.requestLease.Resize(ctx, bytes)
}

// Keep counts bytes of the request that a route keeps beside the llm.Request, to repeat them in its response, say. Call it
// before [Exchange.Run].
func (x *Exchange) Keep(bytes int) { x.kept += int64(bytes) }

var errHeldTooMuch = Refusal(http.StatusBadRequest, "answer_too_large", "stream",
	"the answer has passed %d MiB, so 'stream' must be true", MaxHeldBytes>>20)

// Hold counts more bytes of an answer that is held until it is whole, or fewer. While it waits for memory, the model pauses
// the request. Holding fewer cannot fail.
func (x *Exchange) Hold(bytes int64) error {
	if x.held += bytes; x.held > MaxHeldBytes {
		return errHeldTooMuch
	}
	return x.answerLease.Resize(x.Context, x.held)
}

// What the parts of a request take beside their text, in bytes.
const (
	perID    = 4
	perEntry = 128
)

// measure estimates the memory of a parsed request: the part that is needed only until it is encoded, and the rest.
func measure(r *llm.Request, context int) (untilEncoded, rest int64) {
	for _, value := range r.Options.TemplateVars {
		raw, _ := value.(json.RawMessage)
		untilEncoded += int64(len(raw))
	}
	forms := measureForms(&r.Options)
	for _, prompt := range r.Prompts {
		for _, m := range prompt.Messages {
			untilEncoded += int64(perEntry + len(m.Content) + len(m.Reasoning) + len(m.ToolCalls) + len(m.ToolCallID))
		}
		mostIDs := min(int64(context), untilEncoded+forms+int64(len(prompt.Text)+len(prompt.Tokens)))
		rest += int64(len(prompt.Text)+perID*len(prompt.Tokens)) + perID*mostIDs
	}
	return untilEncoded, rest + forms + int64(perEntry*len(r.Options.LogitBias))
}

// measureForms is for the tools and the constraint, which are needed until the answer ends.
func measureForms(o *llm.GenerateOptions) int64 {
	bytes := len(o.Constraint.Schema) + len(o.Constraint.Pattern)
	for _, choice := range o.Constraint.Choices {
		bytes += perEntry + len(choice)
	}
	for _, tool := range o.Tools {
		bytes += perEntry + len(tool.Name) + len(tool.Description) + len(tool.Parameters)
	}
	return int64(bytes)
}

// forgetEncoded lets go of the first of measure's parts. The route's and the model's copies of the request share them.
func forgetEncoded(r *llm.Request) {
	clear(r.Options.TemplateVars)
	for _, prompt := range r.Prompts {
		clear(prompt.Messages)
	}
}

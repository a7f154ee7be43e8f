package openai

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/weft/weft/internal/budget"
)

const (
	budgetBytes    = 64 << 20
	allowanceBytes = 1 << 20
	maxSmallBody   = 1 << 20

	// What a body takes, for each of its bytes.
	readingPerByte = 2
	parsingPerByte = 8
)

// memory is what a handler's requests share. The budgets are apart, so that slow uploads of the largest bodies hold up
// neither the usual prompts nor any answer.
type memory struct{ smallBodies, largeBodies, answers *budget.Budget }

func newMemory() memory {
	return memory{
		smallBodies: budget.New(budgetBytes, allowanceBytes),
		largeBodies: budget.New(budgetBytes, allowanceBytes),
		answers:     budget.New(budgetBytes, allowanceBytes),
	}
}

func (m memory) leaseForBody(r *http.Request) *budget.Lease {
	if r.ContentLength < 0 || r.ContentLength > maxSmallBody {
		return m.largeBodies.Lease()
	}
	return m.smallBodies.Lease()
}

var errNoMemory = refusal(http.StatusTooManyRequests, "rate_limit_exceeded", "", "other large requests have taken the memory that this one needs")

// reserve sets what the request takes, from its body to its prompts. It waits for room as long as it would for the client.
func (x *exchange) reserve(bytes int64) error {
	ctx, cancel := context.WithTimeoutCause(x.ctx, x.readTimeout(), errNoMemory)
	defer cancel()
	return x.memory.Resize(ctx, bytes)
}

// measure estimates the memory of a parsed request: the part that is needed only until it is encoded, and the rest.
func (r *request) measure(context int) (untilEncoded, rest int64) {
	const perID, perEntry = 4, 64
	for _, value := range r.Options.TemplateVars {
		raw, _ := value.(json.RawMessage)
		untilEncoded += int64(len(raw))
	}
	for _, prompt := range r.Prompts {
		for _, message := range prompt.Messages {
			untilEncoded += int64(perEntry + len(message.Content))
		}
		mostIDs := min(int64(context), untilEncoded+int64(len(prompt.Text)+len(prompt.Tokens)))
		rest += int64(len(prompt.Text)+perID*len(prompt.Tokens)) + perID*mostIDs
	}
	return untilEncoded, rest + int64(perEntry*len(r.Options.LogitBias))
}

// forgetEncoded lets go of the first of those parts. The model's copy of the request shares them.
func (r *request) forgetEncoded() {
	clear(r.Options.TemplateVars)
	for _, prompt := range r.Prompts {
		clear(prompt.Messages)
	}
}

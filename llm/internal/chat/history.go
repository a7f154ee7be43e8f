package chat

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/weft/weft/internal/jsonfile"
)

// maxNameBytes bounds a tool's name.
const maxNameBytes = 256

// isNameRune leaves out what ends a name in some format.
func isNameRune(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-.:/", r)
}

func isName(name string) bool {
	return name != "" && len(name) <= maxNameBytes && !strings.ContainsFunc(name, func(r rune) bool { return !isNameRune(r) })
}

func checkTools(tools []Tool) error {
	seen := map[string]bool{}
	for _, tool := range tools {
		switch {
		case !isName(tool.Name):
			return fmt.Errorf("a tool is named %.40q; want 1 to %d bytes of letters, digits and _-.:/", tool.Name, maxNameBytes)
		case seen[tool.Name]:
			return fmt.Errorf("two tools are named %q", tool.Name)
		case len(tool.Parameters) > 0 && !jsonfile.IsObject(tool.Parameters):
			return fmt.Errorf("the parameters of tool %q are not a JSON object", tool.Name)
		}
		seen[tool.Name] = true
	}
	return nil
}

func usesTools(messages []Message, tools []Tool) bool {
	return len(tools) > 0 || slices.ContainsFunc(messages, func(m Message) bool { return m.Role == "tool" || len(m.Calls) > 0 })
}

// An exchange is a message that is not a tool's, and the results of its calls, in the order in which they came.
type exchange struct {
	Message
	results []result
}

// A result answers one of its exchange's calls.
type result struct {
	call    int
	content string
}

// pairResults checks a conversation's calls, gives an id to those that lack one, and puts each result with its call.
func pairResults(messages []Message) ([]exchange, error) {
	type site struct{ exchange, call int }
	var (
		exchanges []exchange
		latest    []site                // the calls of the last message that had any
		byID      = map[string][]site{} // with the next to be answered last, since some clients use an id again
		answered  = map[site]bool{}
	)
	for i, m := range messages {
		if m.Role != "tool" {
			calls, err := checkCalls(m, i)
			if err != nil {
				return nil, err
			}
			if m.Calls = calls; len(calls) > 0 {
				latest = nil
			}
			for j, call := range slices.Backward(calls) {
				latest = append(latest, site{len(exchanges), j})
				byID[call.ID] = append(byID[call.ID], site{len(exchanges), j})
			}
			exchanges = append(exchanges, exchange{Message: m})
			continue
		}
		waiting := latest
		if m.CallID != "" {
			waiting = byID[m.CallID]
		}
		for len(waiting) > 0 && answered[waiting[len(waiting)-1]] {
			waiting = waiting[:len(waiting)-1]
		}
		switch {
		case len(waiting) == 0 && m.CallID == "":
			return nil, fmt.Errorf("message %d is a tool's result, but no earlier tool call is waiting for one", i)
		case len(waiting) == 0:
			return nil, fmt.Errorf("message %d is the result of tool call %.40q, but no earlier call with that id is waiting for one", i, m.CallID)
		case m.CallID == "":
			latest = waiting
		default:
			byID[m.CallID] = waiting
		}
		at := waiting[len(waiting)-1]
		answered[at] = true
		exchanges[at.exchange].results = append(exchanges[at.exchange].results, result{at.call, m.Content})
	}
	return exchanges, nil
}

// checkCalls returns the calls of message i, with what they may leave out filled in.
func checkCalls(m Message, i int) ([]Call, error) {
	calls := slices.Clone(m.Calls)
	for j := range calls {
		call := &calls[j]
		if strings.TrimSpace(call.Arguments) == "" {
			call.Arguments = "{}"
		}
		if call.ID == "" {
			call.ID = fmt.Sprintf("call_%d_%d", i, j)
		}
		switch {
		case m.Role != "assistant":
			return nil, fmt.Errorf("message %d has tool calls, but is not the assistant's", i)
		case call.Name == "":
			return nil, fmt.Errorf("message %d has a tool call with no name", i)
		case !jsonfile.IsObject([]byte(call.Arguments)):
			return nil, fmt.Errorf("message %d calls %.40q with arguments that are not a JSON object: %.40q", i, call.Name, call.Arguments)
		}
	}
	return calls, nil
}

// oneCallEach splits the exchanges that have several calls, for a template that takes one a turn.
func oneCallEach(exchanges []exchange) []exchange {
	var split []exchange
	for _, e := range exchanges {
		if len(e.Calls) < 2 {
			split = append(split, e)
			continue
		}
		first := len(split)
		for _, call := range e.Calls {
			split = append(split, exchange{Message: Message{Role: e.Role, Calls: []Call{call}}})
		}
		split[first].Content, split[first].Reasoning = e.Content, e.Reasoning
		for _, r := range e.results {
			split[first+r.call].results = []result{{0, r.content}}
		}
	}
	return split
}

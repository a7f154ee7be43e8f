package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"

	"github.com/weft/weft/internal/httpapi"
	"github.com/weft/weft/llm"
)

const (
	maxMetadataBytes = 64 << 10
	maxIncludes      = 64

	needsStoredState = "is not supported by this server, which stores no responses, conversations or prompts: send every item in 'input'"
)

// A responsesRequest is a request of the Responses API.
type responsesRequest struct {
	*request
	responsesTools

	streamed  bool
	summarize bool // the thoughts are wanted as a summary
	seal      bool // and as encrypted_content too

	settings  object // the members that every form of the response repeats
	keptBytes int    // that they take
}

// parse is a parser.
func (r *responsesRequest) parse(x *httpapi.Exchange, f fields) *request {
	refuseStoredState(f)
	f.Lack("n", "1")
	f.Lack("context_management", "[]")
	f.Lack("moderation")
	f.Skip("max_tool_calls", "client_metadata", "prompt_cache_options") // the first counts only built-in tools
	r.settings = object{}
	r.parseMetadata(f)

	// To the shared limits no answer is streamed, since a stream's last event repeats all of it.
	r.streamed = f.Flag("stream")
	r.request = parseRequest(x, f, -1)
	o := &r.Options
	if o.MaxTokens = f.Integer("max_output_tokens", o.MaxTokens, 1, math.MaxInt32); r.NoAnswer {
		f.Reject("invalid_value", "max_output_tokens", "must be at least 1")
	}
	truncation := cmp.Or(f.OneOf("truncation", "auto", "disabled"), "disabled")
	o.DropOldTurns = truncation == "auto"
	o.TemplateVars = f.TemplateVars()

	instructions := f.Text("instructions")
	r.Prompts = []llm.Prompt{{Messages: parseInput(f, instructions)}}
	r.keptBytes += len(instructions)
	r.parseInclude(f)
	r.parseText(f)
	r.parseThinking(f)
	r.parseFlatTools(f)

	r.settings["instructions"], r.settings["max_output_tokens"] = orNull(instructions), orNull(o.MaxTokens)
	r.settings["temperature"], r.settings["top_p"], r.settings["top_logprobs"] = o.Temperature, o.TopP, o.TopLogprobs
	r.settings["presence_penalty"], r.settings["frequency_penalty"] = o.PresencePenalty, o.FrequencyPenalty
	r.settings["truncation"] = truncation
	return r.request
}

// refuseStoredState lets 'store' pass. It is true unless a client says otherwise, so few that send it rely on it, and
// those that do are refused when they refer to a response.
func refuseStoredState(f fields) {
	for _, name := range []string{"previous_response_id", "conversation", "prompt"} {
		if raw := f.Raw(name); raw != nil && string(raw) != `""` {
			f.Reject("unsupported_parameter", name, needsStoredState)
		}
	}
	if f.Flag("background") {
		f.Reject("unsupported_parameter", "background", "is not supported by this server, which stores no responses to be fetched later")
	}
	f.Flag("store")
}

// orNull writes a setting that is off as null.
func orNull[T comparable](value T) any {
	var off T
	if value == off {
		return nil
	}
	return value
}

// repeated returns a copy of a member for the response, or else the value that its absence stands for.
func (r *responsesRequest) repeated(f fields, name string, absent any) any {
	raw := f.Peek(name)
	if raw == nil {
		return absent
	}
	r.keptBytes += len(raw)
	return json.RawMessage(bytes.Clone(raw))
}

func (r *responsesRequest) parseMetadata(f fields) {
	const name = "metadata"
	if len(f.Peek(name)) > maxMetadataBytes {
		f.Reject("invalid_value", name, "has more than %d bytes", maxMetadataBytes)
		return
	}
	r.settings[name] = r.repeated(f, name, object{})
	f.Take(name, "an object whose values are strings", new(map[string]string))
}

// parseInclude ignores what is asked of built-in tools and images, since no answer has any.
func (r *responsesRequest) parseInclude(f fields) {
	var include []string
	if raw := f.Raw("include"); raw != nil {
		var ok bool
		if include, ok = f.Texts("include", raw, maxIncludes); !ok {
			f.Reject("invalid_type", "include", "must be a list of strings")
		}
	}
	o := &r.Options
	o.TopLogprobs = f.Integer("top_logprobs", 0, 0, maxTopLogprobs)
	o.Logprobs = o.TopLogprobs > 0 || slices.Contains(include, "message.output_text.logprobs")
	r.seal = slices.Contains(include, "reasoning.encrypted_content")
}

// parseText reads the answer's form, from text.format or from any member that chat completions take.
func (r *responsesRequest) parseText(f fields) {
	r.Options.Constraint, r.params[constraintPart] = parseConstraint(f)
	text, _ := f.Object("text")
	r.settings["text"] = object{
		"format":    r.repeated(text, "format", object{"type": "text"}),
		"verbosity": cmp.Or(text.OneOf("verbosity", "low", "medium", "high"), "medium"), // a hint, which no template takes
	}
	if raw := text.Peek("format"); raw != nil {
		if format := text.Child("format", raw); format.Text("type") == "json_schema" {
			format.Need("schema")
		}
		if c := parseResponseFormat(text, "format"); c.JSON || c.Schema != nil {
			if r.params[constraintPart] != "" {
				text.Reject("invalid_value", "format", "cannot be given with '%s': an answer has one form", r.params[constraintPart])
			}
			r.Options.Constraint, r.params[constraintPart] = c, text.Path("format")
		}
	}
	text.Done()
}

func (r *responsesRequest) parseThinking(f fields) {
	reasoning, _ := f.Object("reasoning")
	effort := r.repeated(reasoning, "effort", nil)
	o := &r.Options.Reasoning
	parseEffort(reasoning, "effort", o)
	parseBudget(f, "thinking_token_budget", o)
	if o.Off {
		*o = llm.Reasoning{Off: true}
	}
	lengths := []string{"auto", "concise", "detailed", "none"}
	summary := cmp.Or(reasoning.OneOf("summary", lengths...), reasoning.OneOf("generate_summary", lengths...))
	if summary == "none" {
		summary = ""
	}
	r.summarize = summary != ""
	reasoning.Skip("context") // the template decides which earlier thoughts the model sees
	reasoning.Done()
	r.settings["reasoning"] = object{"effort": effort, "summary": orNull(summary)}
}

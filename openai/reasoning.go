package openai

import (
	"cmp"
	"math"

	"github.com/weft/weft/llm"
)

// parseReasoning reads the members with which the hosted APIs, vLLM and llama.cpp shape a model's reasoning. keys are the
// names under which the answer carries its thoughts.
func parseReasoning(f fields) (r llm.Reasoning, keys []string) {
	parseEffort(f, "reasoning_effort", &r)
	for _, name := range []string{"thinking_token_budget", "thinking_budget", "thinking_budget_tokens", "reasoning_budget_tokens"} {
		parseBudget(f, name, &r)
	}
	parseThinkingObject(f, &r)
	shown, isOpenRouter := parseOpenRouter(f, &r)
	parseEnabled(f, "enable_thinking", &r)
	if r.Off {
		r = llm.Reasoning{Off: true}
	}

	askedByName := f.Take("include_reasoning", "true or false", &shown) || isOpenRouter
	format := f.OneOf("reasoning_format", "auto", "deepseek", "parsed", "none", "deepseek-legacy", "raw", "hidden") // llama.cpp's and Groq's
	if !shown || format == "hidden" {
		return r, nil
	}
	r.Inline = format == "none" || format == "deepseek-legacy" || format == "raw"
	if askedByName || format == "parsed" { // Such clients read "reasoning". Others may join the two keys' texts, so they get one.
		return r, []string{"reasoning_content", "reasoning"}
	}
	return r, []string{"reasoning_content"}
}

// parseThinkingObject reads Anthropic's object, which DeepSeek and LiteLLM take in a chat completion.
func parseThinkingObject(f fields, r *llm.Reasoning) {
	if !f.Starts("thinking", '{') {
		return
	}
	thinking, _ := f.Object("thinking")
	parseBudget(thinking, "budget_tokens", r)
	if kind := thinking.OneOf("type", "enabled", "disabled", "adaptive", "auto"); kind == "enabled" || kind == "disabled" {
		enable(r, kind == "enabled")
	}
	thinking.Done()
}

// parseOpenRouter reads OpenRouter's object. It reports whether the thoughts may be shown, and whether there is one.
func parseOpenRouter(f fields, r *llm.Reasoning) (shown, given bool) {
	if !f.Starts("reasoning", '{') {
		return true, false
	}
	reasoning, _ := f.Object("reasoning")
	defer reasoning.Done()
	parseEffort(reasoning, "effort", r)
	parseBudget(reasoning, "max_tokens", r)
	parseEnabled(reasoning, "enabled", r)
	return !reasoning.Flag("exclude"), true
}

func parseEnabled(f fields, name string, r *llm.Reasoning) {
	if f.Peek(name) != nil {
		enable(r, f.Flag(name))
	}
}

// enable turns reasoning on or off. To package llm, it is on if it has an effort or a budget.
func enable(r *llm.Reasoning, on bool) {
	if !on {
		r.Off = true
	} else if r.Budget == 0 {
		r.Effort = cmp.Or(r.Effort, "medium")
	}
}

// parseEffort reads one of OpenAI's efforts as the nearest that templates know.
func parseEffort(f fields, name string, r *llm.Reasoning) {
	switch f.OneOf(name, "none", "minimal", "low", "medium", "high", "xhigh", "max") {
	case "none":
		r.Off = true
	case "minimal", "low":
		r.Effort = "low"
	case "medium":
		r.Effort = "medium"
	case "high", "xhigh", "max":
		r.Effort = "high"
	}
}

// parseBudget reads a number of tokens, of which -1 is no limit.
func parseBudget(f fields, name string, r *llm.Reasoning) {
	if budget := f.Integer(name, -1, -1, math.MaxInt32); budget == 0 {
		r.Off = true
	} else if budget > 0 {
		r.Budget = budget
	}
}

package openai

import (
	"cmp"
	"math"

	"github.com/weft/weft/llm"
)

// parseReasoning reads OpenAI's, OpenRouter's, vLLM's and llama.cpp's members. keys are the names under which the answer
// carries the model's thoughts.
func parseReasoning(f fields) (r llm.Reasoning, keys []string) {
	parseEffort(f, "reasoning_effort", &r)
	parseBudget(f, "thinking_token_budget", &r)
	parseBudget(f, "thinking_budget_tokens", &r)
	parseBudget(f, "reasoning_budget_tokens", &r)
	r.Inline = f.OneOf("reasoning_format", "auto", "deepseek", "none") == "none"

	openRouter, isOpenRouter := f.Object("reasoning")
	parseEffort(openRouter, "effort", &r)
	parseBudget(openRouter, "max_tokens", &r)
	if enabled := false; openRouter.Take("enabled", "true or false", &enabled) {
		r.Off = r.Off || !enabled
		if r.Budget == 0 {
			r.Effort = cmp.Or(r.Effort, "medium")
		}
	}
	shown := !openRouter.Flag("exclude")
	openRouter.Done()
	if r.Off {
		r.Effort, r.Budget = "", 0
	}

	askedByName := f.Take("include_reasoning", "true or false", &shown) || isOpenRouter
	switch {
	case !shown:
		r.Inline = false
		return r, nil
	case askedByName: // Such clients read "reasoning". Others may join the two keys' texts, so they get one.
		return r, []string{"reasoning_content", "reasoning"}
	}
	return r, []string{"reasoning_content"}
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

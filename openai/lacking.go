package openai

// A lack is a parameter that would change an answer and is not supported, with the values that ask for nothing. Ignoring
// one would give a wrong answer in silence.
type lack struct {
	name     string
	harmless []string
}

// lacking lists those of a request. A route takes out the ones that it does support first.
var lacking = []lack{
	// Those that only chat completions have.
	{"tools", []string{`[]`}},
	{"functions", []string{`[]`}},
	{"tool_choice", []string{`"none"`, `"auto"`}},
	{"function_call", []string{`"none"`, `"auto"`}},
	{"reasoning_effort", []string{`"none"`}},
	{"add_generation_prompt", []string{`true`}},
	{"continue_final_message", []string{`false`}},

	// OpenAI's.
	{"modalities", []string{`["text"]`}},
	{"audio", nil},
	{"prediction", nil},
	{"verbosity", []string{`"medium"`}},
	{"web_search_options", nil},
	{"suffix", []string{`""`}},
	{"echo", []string{`false`}},

	// vLLM's and SGLang's.
	{"guided_grammar", nil},
	{"structural_tag", nil},
	{"lora_path", nil},
	{"ebnf", nil},
	{"allowed_token_ids", nil},
	{"bad_words", []string{`[]`}},
	{"stop_token_ids", []string{`[]`}},
	{"min_tokens", []string{`0`}},
	{"use_beam_search", []string{`false`}},
	{"include_stop_str_in_output", []string{`false`}},
	{"skip_special_tokens", []string{`true`}},
	{"truncate_prompt_tokens", nil},
	{"prompt_logprobs", nil},
	{"chat_template", nil},
	{"documents", []string{`[]`}},

	// llama.cpp's.
	{"grammar", []string{`""`}},
	{"lora", []string{`[]`}},
	{"n_predict", []string{`-1`}},
	{"typical_p", []string{`1`}},
	{"mirostat", []string{`0`}},
	{"dry_multiplier", []string{`0`}},
	{"xtc_probability", []string{`0`}},
}

var lackingInStructuredOutputs = []lack{
	{"grammar", nil},
	{"structural_tag", nil},
	{"whitespace_pattern", nil},
	{"disable_any_whitespace", []string{`false`}},
	{"disable_additional_properties", []string{`false`}},
}

// refuseLacking ends the parsing of an object's own members.
func refuseLacking(f fields, lacking []lack) {
	for _, parameter := range lacking {
		f.Lack(parameter.name, parameter.harmless...)
	}
}

package openai

// lacking lists the parameters that would change an answer and are not supported, each with the values that ask for
// nothing. Ignoring one would give a wrong answer in silence. A route takes out those that it does support first.
var lacking = []struct {
	name     string
	harmless []string
}{
	// OpenAI's.
	{"tools", []string{`[]`}},
	{"functions", []string{`[]`}},
	{"tool_choice", []string{`"none"`, `"auto"`}},
	{"function_call", []string{`"none"`, `"auto"`}},
	{"response_format", []string{`{"type":"text"}`}},
	{"modalities", []string{`["text"]`}},
	{"audio", nil},
	{"prediction", nil},
	{"reasoning_effort", []string{`"none"`}},
	{"verbosity", []string{`"medium"`}},
	{"web_search_options", nil},
	{"suffix", []string{`""`}},
	{"echo", []string{`false`}},

	// vLLM's and SGLang's.
	{"guided_json", nil},
	{"guided_regex", nil},
	{"guided_choice", nil},
	{"guided_grammar", nil},
	{"structured_outputs", []string{`{}`}},
	{"structural_tag", nil},
	{"lora_path", nil},
	{"regex", nil},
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
	{"add_generation_prompt", []string{`true`}},
	{"continue_final_message", []string{`false`}},

	// llama.cpp's.
	{"grammar", []string{`""`}},
	{"json_schema", nil},
	{"lora", []string{`[]`}},
	{"n_predict", []string{`-1`}},
	{"typical_p", []string{`1`}},
	{"mirostat", []string{`0`}},
	{"dry_multiplier", []string{`0`}},
	{"xtc_probability", []string{`0`}},
}

// refuseLacking ends the parsing of a request's own members.
func refuseLacking(f fields) {
	for _, parameter := range lacking {
		f.Lack(parameter.name, parameter.harmless...)
	}
}

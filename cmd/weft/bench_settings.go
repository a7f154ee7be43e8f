package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weft/weft/llm"
)

// schemaSetting is the one setting that needs the model's tokenizer.
const schemaSetting = "schema"

// benchSchema is a list too long to finish, so that an answer has as many tokens as a test wants. Its strings are short,
// so that random weights too pass through keys, numbers and choices.
const benchSchema = `{"type": "array", "minItems": 100000, "items": {
	"type": "object", "additionalProperties": false, "required": ["title", "code", "due", "priority", "hours", "tags"],
	"properties": {
		"title": {"type": "string", "maxLength": 60},
		"code": {"type": "string", "pattern": "^[A-Z]{2,4}-[0-9]{1,5}$"},
		"due": {"type": "string", "format": "date"},
		"priority": {"enum": ["low", "normal", "high", "urgent"]},
		"hours": {"type": "number", "minimum": 0, "maximum": 500},
		"tags": {"type": "array", "maxItems": 3, "items": {"type": "string", "maxLength": 20}},
		"done": {"type": "boolean"}}}}`

// benchSettings are what callers ask for beside plain text. The penalties are those of Qwen's model cards.
var benchSettings = map[string]llm.GenerateOptions{
	"penalties":   {Temperature: 0.7, TopP: 0.8, TopK: 20, PresencePenalty: 1.5},
	"logprobs":    {TopLogprobs: 5},
	schemaSetting: {Constraint: llm.Constraint{Schema: json.RawMessage(benchSchema)}},
}

func settingNames() string { return strings.Join(slices.Sorted(maps.Keys(benchSettings)), ", ") }

// setSettings takes the value of -settings.
func (b *benchmark) setSettings(list string) error {
	b.settings = strings.Split(list, ",")
	for _, name := range b.settings {
		if _, ok := benchSettings[name]; !ok {
			return fmt.Errorf("no setting is named %q; there are %s", name, settingNames())
		}
	}
	return nil
}

// settingTests repeats a greedy decode test for each setting: with all its sequences using that, and with only one.
func (b *benchmark) settingTests(name string, greedy decodeTest) (tests []test) {
	for _, setting := range b.settings {
		options := benchSettings[setting]
		all, one := greedy, greedy
		all.options, one.second = options, &options
		tests = append(tests, test{name + " " + setting, all.measure})
		if greedy.batch > 1 {
			tests = append(tests, test{name + " one " + setting, one.measure})
		}
	}
	return tests
}

package tokenizer

import (
	"regexp"
	"slices"
	"strings"
)

// turnEnds are the tokens with which chat formats close the model's turn. They
// make up for the many files that list only the end of a document.
var turnEnds = []string{
	"<|im_end|>", "<|ifm|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|EOT|>", "<EOT>", "[EOT]", "[EOS]", "[e~[",
	"<|end_of_text|>", "<|endoftext|>", "<｜end▁of▁sentence｜>", "<eos>", "<end_of_turn>", "<end_of_utterance>",
	"<turn|>", "<|tool_response>", "<|end|>", "<|return|>", "<|call|>", "<|calls|>", "<|flush|>",
}

// findStops adds EOS and the turn ends to the stops.
func (t *Tokenizer) findStops() {
	isMarker := func(token string) bool {
		id := t.lookup(token)
		return id != none && t.kinds[id].reserved()
	}
	for _, token := range turnEnds {
		// In gpt-oss's and Solar's formats, <|end|> closes one of several messages within a turn.
		if token == "<|end|>" && (isMarker("<|return|>") || isMarker("<|flush|>")) {
			continue
		}
		if isMarker(token) {
			t.stops = append(t.stops, t.lookup(token))
		}
	}
	if t.eos != none {
		t.stops = append(t.stops, t.eos)
	}
	slices.Sort(t.stops)
	t.stops = slices.Compact(t.stops)
}

// looksLikeMarker catches turn markers that a file fails to flag, such as
// DeepSeek's <｜User｜>, which a message could otherwise forge.
func looksLikeMarker(s string) bool {
	return strings.HasPrefix(s, "<|") && strings.HasSuffix(s, ">") ||
		strings.HasPrefix(s, "<") && strings.HasSuffix(s, "|>") ||
		strings.HasPrefix(s, "<｜") && strings.HasSuffix(s, "｜>") ||
		s == "<start_of_turn>" || slices.Contains(turnEnds, s)
}

var (
	// wordy leaves out operators such as <|> and numbered codes such as <|s_512|>.
	wordy = regexp.MustCompile(`^\D*[A-Za-z]\D*$`)
	// tag matches <start_of_image>, </think> and [INST], but not the [i] of messages[i].
	tag = regexp.MustCompile(`<[^\s<>]*[A-Za-z][^\s<>]*>|\[/?[A-Z_]{3,}\]`)
)

// restoreMarkers finds the markers that a converter typed as normal text, from
// which no merge can make them: by their looks, or because the chat template
// writes them.
func (t *Tokenizer) restoreMarkers(template string) error {
	for id, token := range t.tokens {
		if t.kinds[id] == kindNormal && looksLikeMarker(token) && wordy.MatchString(token) {
			if err := t.add(addedToken{ID: int32(id), Content: token, Special: true}); err != nil {
				return err
			}
		}
	}
	for at := tag.FindStringIndex(template); at != nil; at = tag.FindStringIndex(template) {
		token := template[at[0]:at[1]]
		template = template[at[1]:]
		if id := t.lookup(token); id != none && t.kinds[id] == kindNormal {
			if err := t.add(addedToken{ID: id, Content: t.tokens[id]}); err != nil {
				return err
			}
			t.kinds[id] = kindMarker // not special, since <think> and its kind must show in an answer
		}
	}
	return nil
}

package openai

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/tools/tinymodel"
)

func TestTokenizeText(t *testing.T) {
	h := NewServiceHandler(&scripted{busy: llm.ErrBusy}, Options{Strict: true}) // it needs no place in the queue
	wantJSON(t, answer(t, call(h, "/tokenize", `{"model": "m", "prompt": " a<|im_end|>", "return_token_strs": true}`)),
		fmt.Sprintf(`{"count": 3, "max_model_len": 64, "tokens": [32, 97, %d], "token_strs": ["Ġ", "a", "<|im_end|>"]}`, tinymodel.EndOfTurn))
	wantJSON(t, at(t, answer(t, call(h, "/tokenize", `{"content": "aé", "with_pieces": true}`)), "tokens"),
		`[{"id": 97, "piece": "a"}, {"id": 195, "piece": [195]}, {"id": 169, "piece": [169]}]`)
	wantJSON(t, at(t, answer(t, call(h, "/tokenize", `{"content": "<|im_end|>", "parse_special": false}`)), "count"), "10")
	wantJSON(t, at(t, answer(t, call(h, "/tokenize", `{"content": ""}`)), "tokens"), "[]")
	wantJSON(t, at(t, answer(t, call(h, "/tokenize", `{"prompt": "`+strings.Repeat("a", 1000)+`"}`)), "count"), "1000")

	wantRefusal(t, call(h, "/tokenize", `{}`), 400, "missing_required_parameter", "prompt")
	wantRefusal(t, call(h, "/tokenize", `{"prompt": ["a"]}`), 400, "invalid_type", "prompt")
	wantRefusal(t, call(h, "/tokenize", "{"+hello+`, "prompt": "a"}`), 400, "invalid_value", "prompt")
	wantRefusal(t, call(h, "/tokenize", "{"+hello+`, "chat_template": "a"}`), 400, "unsupported_parameter", "chat_template")
}

func TestDetokenize(t *testing.T) {
	h := NewServiceHandler(new(scripted), Options{MaxBodyBytes: 100})
	wantJSON(t, answer(t, call(h, "/detokenize", fmt.Sprintf(`{"tokens": [195, 169, %d]}`, tinymodel.EndOfTurn))),
		`{"prompt": "é<|im_end|>", "content": "é<|im_end|>"}`)
	wantRefusal(t, call(h, "/detokenize", `{}`), 400, "missing_required_parameter", "tokens")
	wantRefusal(t, call(h, "/detokenize", `{"tokens": "a"}`), 400, "invalid_type", "tokens")
	wantRefusal(t, call(h, "/detokenize", `{"tokens": [99999]}`), 400, "invalid_value", "tokens")
	wantRefusal(t, call(h, "/detokenize", `{"tokens": [`+strings.Repeat(fmt.Sprint(tinymodel.EndOfTurn, ","), 11)+`1]}`), 400, "answer_too_large", "tokens")
}

package main

import (
	"errors"
	"strings"
	"testing"

	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/llmtest"
	"github.com/weft/weft/tools/modeltest"
)

func TestOnAFake(t *testing.T) {
	fake := llmtest.Script(llmtest.Answer{Text: `{"topic": "crash"}`})
	var out strings.Builder
	if err := classify(t.Context(), fake, strings.NewReader("It is broken!\n"), &out); err != nil || out.String() != "{Topic:crash}\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

func TestOnTheDefaultModel(t *testing.T) {
	modeltest.Getenv(t, "WEFT_TEST_HUB")
	model, err := llm.Open(t.Context(), "", llm.Options{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = classify(t.Context(), model, strings.NewReader("I was charged twice this month.\nI forgot my password.\n"), &out)
	if err := errors.Join(err, model.Close()); err != nil || out.String() != "{Topic:payment}\n{Topic:password}\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}

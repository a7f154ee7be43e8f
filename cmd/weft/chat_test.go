package main

import (
	"strings"
	"testing"
)

// chatML is the tiny model's prompt for a system message and then the user's and the model's messages in turn.
func chatML(system string, messages ...string) string {
	prompt := "<|im_start|>system\n" + system + "<|im_end|>\n"
	for i, m := range messages {
		prompt += "<|im_start|>" + []string{"user", "assistant"}[i%2] + "\n" + m + "<|im_end|>\n"
	}
	return prompt + "<|im_start|>assistant\n"
}

func TestPipedChatDropsTurnsOnlyWhenAPromptIsRefused(t *testing.T) {
	m := tinyFolder(t)
	a, b, c := strings.Repeat("a", 315), strings.Repeat("b", 100), strings.Repeat("c", 100)
	status, out, log := invoke(t, a+"\n"+b+"\n"+c+"\n", "run", "-m", m, "-n", "30", "-system", "S")
	answers := strings.Split(out, "\n")
	if status != 0 || len(answers) != 4 || strings.Count(log, "dropped") != 1 || !strings.Contains(log, "dropped the oldest 1 of 2 turns") {
		t.Fatalf("got %d, %q and %q", status, out, log)
	}
	for i, prompt := range []string{chatML("S", a), chatML("S", a, answers[0], b), chatML("S", b, answers[1], c)} {
		if want := output(t, "", "run", "-m", m, "-n", "30", "-raw", prompt); answers[i]+"\n" != want {
			t.Errorf("answer %d is %q, want %q", i, answers[i], want)
		}
	}
}

func TestPipedChatSendsOtherSlashLinesAndEndsOnAFailure(t *testing.T) {
	m := tinyFolder(t)
	status, out, log := invoke(t, "/help\n/think\n"+strings.Repeat("a", 600)+"\nnever\n", "run", "-m", m, "-n", "9")
	if want := output(t, "", "run", "-m", m, "-n", "9", "/think"); status != 1 || out != want || !strings.Contains(log, chatHelp) {
		t.Errorf("got %d, %q and %q, want the answer %q", status, out, log, want)
	}
}

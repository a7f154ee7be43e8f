package openai

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/weft/weft/llm"
)

// logprob gives an impossible token OpenAI's stand-in, since JSON has no infinity.
func logprob(token llm.Token) float64 { return max(token.Logprob, -9999) }

// tokenText spells a part of a character as OpenAI does, since JSON holds only whole ones.
func tokenText(token llm.Token) string {
	if utf8.ValidString(token.Text) {
		return token.Text
	}
	var s strings.Builder
	s.WriteString("bytes:")
	for _, b := range []byte(token.Text) {
		fmt.Fprintf(&s, `\x%02x`, b)
	}
	return s.String()
}

// byteValues lists a text's bytes as numbers. A []byte would be written in base64.
func byteValues(text string) []int {
	values := make([]int, len(text))
	for i := range values {
		values[i] = int(text[i])
	}
	return values
}

package chat

import (
	"slices"
	"strings"

	"github.com/weft/weft/tokenizer"
)

// A channelFormat is the markers of a model that answers in several messages, each with a header that names its channel.
type channelFormat struct {
	headerStarts []string
	headerEnd    string // without one, the header is a line
	messageEnd   string
	thoughts     string // the channel of the reasoning
}

var channelFormats = []channelFormat{
	// gpt-oss: <|channel|>analysis<|message|>…<|end|><|start|>assistant<|channel|>final<|message|>…
	{headerStarts: []string{"<|start|>", "<|channel|>"}, headerEnd: "<|message|>", messageEnd: "<|end|>", thoughts: "analysis"},
	// Gemma 4: <|channel>thought\n…<channel|>…
	{headerStarts: []string{"<|channel>"}, messageEnd: "<channel|>", thoughts: "thought"},
}

// findChannelFormat returns the format whose markers a vocabulary has, or nil.
func findChannelFormat(tok *tokenizer.Tokenizer) *channelFormat {
	lacks := func(marker string) bool {
		_, ok := tok.ID(marker)
		return !ok
	}
	for i, f := range channelFormats {
		if !slices.ContainsFunc(f.headerStarts, lacks) && !lacks(f.messageEnd) {
			return &channelFormats[i]
		}
	}
	return nil
}

// Channels makes one text of an answer that comes in channels: it drops the headers, and puts the reasoning between
// <think> and </think>.
type Channels struct {
	format    *channelFormat
	tokenizer *tokenizer.Tokenizer

	header              string // since its last marker
	inHeader, inThought bool
	thoughtIsOpen       bool // in the text that was returned
}

// NewChannels returns the Channels for one answer, or nil if the model has none.
func NewChannels(tok *tokenizer.Tokenizer) *Channels {
	if format := findChannelFormat(tok); format != nil {
		return &Channels{format: format, tokenizer: tok}
	}
	return nil
}

// Next takes a token and the text that it completes, and returns the text to show.
func (c *Channels) Next(id int32, text string) string {
	switch token, _ := c.tokenizer.Token(id); {
	case slices.Contains(c.format.headerStarts, token):
		c.header, c.inHeader = "", true
	case token == c.format.messageEnd:
		c.inHeader, c.inThought = false, false
	case !c.inHeader:
		return c.show(text)
	case c.format.headerEnd == "":
		line, rest, isWhole := strings.Cut(text, "\n")
		if c.header += line; isWhole {
			c.endHeader()
		}
		return c.show(rest)
	case token == c.format.headerEnd:
		c.endHeader()
	default:
		c.header += text
	}
	return ""
}

func (c *Channels) endHeader() {
	c.inHeader, c.inThought = false, strings.HasPrefix(c.header, c.format.thoughts)
}

// show writes a tag only before some text, so that an empty thought leaves no trace.
func (c *Channels) show(text string) string {
	if text == "" || c.inThought == c.thoughtIsOpen {
		return text
	}
	if c.thoughtIsOpen = c.inThought; c.inThought {
		return openThought + text
	}
	return closeThought + text
}

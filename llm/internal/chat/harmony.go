package chat

import (
	"regexp"
	"strings"

	"github.com/weft/weft/llm/internal/grammar"
)

const (
	harmonyStart     = "<|start|>"
	harmonyChannel   = "<|channel|>"
	harmonyConstrain = "<|constrain|>"
	harmonyMessage   = "<|message|>"
	harmonyEnd       = "<|end|>"
	harmonyCall      = "<|call|>"

	harmonyRecipient = " to=functions."
)

// harmonyFormat is that of gpt-oss. An answer is a series of messages, of which the prompt has begun the first. A call is
// a message with a recipient, before or after its channel, and it ends the turn:
//
//	<|channel|>analysis<|message|>I need the weather.<|end|>
//	<|start|>assistant<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}<|call|>
var harmonyFormat = &callFormat{
	name: "harmony", sign: "to=functions.probe<|channel|>",
	grammar: func(g callGrammar) *grammar.Expr {
		channel := g.seq(harmonyChannel, "commentary")
		kind := grammar.Optional(grammar.Or(g.seq(" json"), g.seq(space(), harmonyConstrain, "json")))
		return grammar.Or(
			g.seq(channel, harmonyRecipient, g.named(g.seq(kind, harmonyMessage))),
			g.seq(harmonyRecipient, g.named(g.seq(channel, kind, harmonyMessage))),
		)
	},
}

var (
	channelOf   = regexp.MustCompile(`<\|channel\|>\s*(\w+)`)
	recipientOf = regexp.MustCompile(`\bto=(?:functions\.)?([^\s<]+)`)
)

// readHarmonyMessage reads a message from the start of its header.
func readHarmonyMessage(p *parser) {
	starts := p.spellAll(harmonyStart, harmonyChannel, harmonyMessage, harmonyRecipient, harmonyRecipient[1:])
	p.step = func() bool {
		start, wait := p.match(starts)
		switch {
		case wait:
			return false
		case start == "":
			p.beginText()
		default:
			p.upTo(p.spellAll(harmonyMessage, harmonyEnd), func(string) {}, func(end string) { readHarmonyBody(p, end) })
		}
		return true
	}
}

// readHarmonyBody goes on from a header, which is the draft, and the marker that follows it.
func readHarmonyBody(p *parser, end string) {
	header := unflagged(string(p.draft))
	// gpt-oss-20b sometimes starts a header with "<|channel|>commentary to=assistant", and then the one that it means.
	channel, recipient := lastSubmatch(channelOf, header), lastSubmatch(recipientOf, header)
	if !strings.Contains(header, "functions.") && recipient == "assistant" {
		recipient = ""
	}
	p.take(len(end))
	switch {
	case p.readsCalls && recipient != "" && (end != p.spell(harmonyMessage) || !isName(recipient)):
		p.fail()
	case p.readsCalls && recipient != "":
		p.moveTo(inCalls)
		p.arguments(recipient, p.endCalls)
	case end != p.spell(harmonyMessage):
		// What follows the channel's name in a header that never ended was meant as text.
		_, text, _ := strings.Cut(header, harmonyChannel+channel)
		p.draft = append(p.draft[:0], strings.TrimSpace(text)...)
		p.beginText()
	case channel == "analysis":
		p.beginThought()
	default:
		p.draft = p.draft[:0]
		p.beginText()
	}
}

func lastSubmatch(pattern *regexp.Regexp, text string) string {
	if all := pattern.FindAllStringSubmatch(text, -1); all != nil {
		return all[len(all)-1][1]
	}
	return ""
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/weft/weft/internal/jsonfile"
	"github.com/weft/weft/llm"
)

const chatHelp = `/clear   forget the conversation
/exit    leave, as Ctrl-D does
/help    show this list

Ctrl-C stops an answer, or clears the line. Up and Down recall earlier messages.
A paste is one message, however many lines it has; Alt-Enter adds a line.`

// commandShape matches what was meant as a command, and neither a path nor a sentence that starts with one.
var commandShape = regexp.MustCompile(`^/[A-Za-z?]*\s*$`)

// runChat answers each message of standard input in turn.
func runChat(ctx context.Context, s *session) error {
	if isTerminal(s.in) {
		return chatOnTerminal(ctx, &conversation{session: s, dropEarly: true})
	}
	return chatOnPipe(ctx, &conversation{session: s})
}

func isExit(line string) bool { return strings.TrimSpace(line) == "/exit" }

// obey carries out any command but /exit. It reports whether the line was one, or was blank.
func (c *conversation) obey(line string) bool {
	switch strings.TrimSpace(line) {
	case "":
	case "/clear":
		c.turns = nil
		c.note("the conversation is forgotten")
	case "/help", "/?":
		c.note("%s", chatHelp)
	default:
		return false
	}
	return true
}

// chatOnPipe takes each line as a message. No one is there to put a failure right, so any failure ends it.
func chatOnPipe(ctx context.Context, c *conversation) error {
	nextLine := jsonfile.Lines(c.in)
	for {
		line, readErr := interruptible(ctx, nextLine)
		if isExit(line) {
			return nil
		}
		if !c.obey(line) {
			result, err := c.reply(ctx, strings.TrimSpace(line))
			if err != nil {
				return err
			}
			c.note("%s", summary(result))
		}
		if readErr != nil {
			return endOfInput(ctx, readErr)
		}
	}
}

func chatOnTerminal(ctx context.Context, c *conversation) (err error) {
	t, err := openTerminal(ctx, c.console)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, t.close()) }()
	c.note("/help lists the commands; /exit or Ctrl-D leaves.")
	for {
		message, err := t.readMessage()
		switch {
		case err != nil:
			return endOfInput(t.ctx, err)
		case isExit(message):
			return nil
		case c.obey(message):
		case commandShape.MatchString(message):
			c.note("unknown command %s: /help lists them. To send it as text, put a space before it.", strings.TrimSpace(message))
		default:
			if err := replyOnTerminal(t, c, message); err != nil {
				return err
			}
		}
	}
}

// replyOnTerminal answers a message, and returns only an error after which the chat cannot go on.
func replyOnTerminal(t *terminal, c *conversation, message string) error {
	ctx, stop := t.untilCtrlC()
	defer stop()
	result, err := c.reply(ctx, message)
	switch {
	case err == nil:
		c.note("%s", summary(result))
	case errors.Is(err, llm.ErrContextLength):
		c.note("the message does not fit, even alone: %s", oneLine(err))
	case errors.As(err, new(*llm.CutOffError)):
		c.note("%s", oneLine(err))
	case errors.Is(err, context.Canceled) && t.ctx.Err() == nil:
		c.note("stopped")
	default:
		return err
	}
	return nil
}

// endOfInput returns the chat's error, given the one that ended its input.
func endOfInput(ctx context.Context, err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return cmp.Or(ctx.Err(), fmt.Errorf("standard input: %w", err))
}

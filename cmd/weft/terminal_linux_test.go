package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft/weft/tools/modeltest"
)

// asWeft is the variable that makes the test program run as weft, with signals and a terminal of its own.
const asWeft = "WEFT_TEST_RUN_MAIN"

func TestMain(m *testing.M) {
	if os.Getenv(asWeft) != "" {
		main()
	}
	m.Run()
}

// A user sits at a pseudo-terminal on which `weft run` of the tiny model is running.
type user struct {
	t        *testing.T
	pty      *os.File
	weft     *exec.Cmd
	original unix.Termios
	unseen   string // output that no expect has passed yet
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startRun(t *testing.T, terminalType string, args ...string) *user {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	check(t, err)
	u := &user{t: t, pty: os.NewFile(uintptr(fd), "pty")}
	check(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	check(t, err)
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	check(t, u.pty.SetDeadline(time.Now().Add(time.Minute))) // only so that a failure does not hang
	u.original = u.mode()

	u.weft = exec.CommandContext(t.Context(), os.Args[0], append([]string{"run", "-m", tinyFolder(t), "-backend", "cpu"}, args...)...)
	u.weft.Env = append(os.Environ(), asWeft+"=1", "TERM="+terminalType)
	u.weft.Stdin, u.weft.Stdout, u.weft.Stderr = tty, tty, tty
	u.weft.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(t, u.weft.Start())
	t.Cleanup(func() {
		_ = u.weft.Wait() // the test's context has ended it, if the test did not
		check(t, errors.Join(tty.Close(), u.pty.Close()))
	})
	return u
}

// startChat is startRun up to the first prompt.
func startChat(t *testing.T, args ...string) *user {
	u := startRun(t, "xterm", args...)
	u.expectPrompt()
	return u
}

func (u *user) mode() unix.Termios {
	raw, err := u.pty.SyscallConn() // Fd would turn deadlines off
	check(u.t, err)
	var mode *unix.Termios
	check(u.t, raw.Control(func(fd uintptr) { mode, err = unix.IoctlGetTermios(int(fd), unix.TCGETS) }))
	check(u.t, err)
	return *mode
}

// press types without waiting, since a long paste is taken only while its echo is read.
func (u *user) press(keys string) {
	go func() { _, _ = u.pty.WriteString(keys) }() // a failure shows in the next expect
}

// expect returns the output up to the end of the next match.
func (u *user) expect(pattern string) string {
	u.t.Helper()
	matcher, buffer := regexp.MustCompile(pattern), make([]byte, 1<<16)
	for {
		if match := matcher.FindStringIndex(u.unseen); match != nil {
			seen := u.unseen[:match[1]]
			u.unseen = u.unseen[match[1]:]
			return seen
		}
		n, err := u.pty.Read(buffer)
		if err != nil {
			u.t.Fatalf("waiting for %q: %v, after %q", pattern, err, u.unseen)
		}
		u.unseen += string(buffer[:n])
	}
}

func (u *user) expectPrompt() string {
	u.t.Helper()
	return u.expect(regexp.QuoteMeta(markPastes + chatPrompt))
}

// say types keys and Enter, and returns the output up to the next prompt.
func (u *user) say(keys string) string {
	u.t.Helper()
	u.press(keys + "\r")
	return u.expectPrompt()
}

// expectExit waits for the chat to end, with the terminal as it was found.
func (u *user) expectExit(status int) {
	u.t.Helper()
	u.expect(regexp.QuoteMeta(unmarkPastes))
	_ = u.weft.Wait() // the status is checked below
	if got := u.weft.ProcessState.ExitCode(); got != status || u.mode() != u.original {
		u.t.Errorf("got status %d and the mode %+v, want %d and %+v", got, u.mode(), status, u.original)
	}
}

// promptLength reads the number of tokens from the summary of an answer.
func promptLength(t *testing.T, shown string) int {
	t.Helper()
	match := regexp.MustCompile(`prompt: (\d+) tokens`).FindStringSubmatch(shown)
	if match == nil {
		t.Fatalf("no answer in %q", shown)
	}
	n, err := strconv.Atoi(match[1])
	check(t, err)
	return n
}

// The tiny model's tokens are bytes, and its template adds these.
const userMarkers, answerMarkers, openingMarkers = 8, 13, 11

// endless lets an answer run on for far longer than a test does.
var endless = []string{"-context", "200000"}

func TestChatEditsAndObeysCommands(t *testing.T) {
	u := startChat(t, "-n", "10", "-system", "S")
	answers := func(keys string, messages ...string) string {
		t.Helper()
		want := output(t, "", "run", "-m", tinyFolder(t), "-n", "10", "-raw", chatML("S", messages...))
		want = strings.TrimSuffix(want, "\n")
		if shown := u.say(keys); !strings.Contains(shown, "\r\n"+want+"\r\nprompt: ") {
			t.Errorf("%q showed %q, want the answer %q", keys, shown, want)
		}
		return want
	}
	u.press("junk\x03")
	u.expectPrompt()
	first := answers("oe"+leftKey+"n", "one")
	answers("\x1b[A!", "one", first, "one!")
	for keys, want := range map[string]string{"/help": "/clear ", "/nope": "unknown command /nope"} {
		if shown := u.say(keys); !strings.Contains(shown, want) || strings.Contains(shown, "prompt: ") {
			t.Errorf("%q showed %q", keys, shown)
		}
	}
	for _, text := range []string{"/etc/hosts", "/tmp is full", " /tmp"} {
		u.say("/clear")
		answers(text, text)
	}
	u.press("/exit\r")
	u.expectExit(0)
}

func TestChatTakesAPasteAsOneMessage(t *testing.T) {
	u := startChat(t, "-n", "1", "-context", "8000")
	text := strings.Repeat("\tgrüße, 世界\r/exit\r", 20) + strings.Repeat("x", termLineLimit+9)
	if got, want := promptLength(t, u.say(paste(text))), len(text)+userMarkers+openingMarkers; got != want {
		t.Errorf("the prompt has %d tokens, want %d", got, want)
	}
	u.press("\x04")
	u.expectExit(0)
}

func TestCtrlCStopsTheAnswerAndKeepsTheConversation(t *testing.T) {
	// The second question makes this template fail, with an error that quotes the conversation.
	template := `{% if messages|length > 1 %}{{ raise_exception("kept " ~ messages[0].content ~ " and " ~ messages[1].content) }}{% endif %}hi`
	u := startChat(t, append(endless, "-template", modeltest.WriteFile(t, t.TempDir(), "template", []byte(template)))...)
	u.press("one\r")
	u.expect("one\r\n")
	answer := u.expect(`[ -~]{5}`)
	u.press("\x03")
	u.expect("\r\nstopped\r\n")
	u.expectPrompt()
	u.press("two\r")
	u.expectExit(1)
	u.expect("kept one and " + regexp.QuoteMeta(answer))
}

func TestKeysWaitUnseenDuringAnAnswer(t *testing.T) {
	u := startChat(t, endless...)
	u.press("one\r")
	u.expect(`one\r\n[ -~]{5}`)
	if mode := u.mode(); mode.Lflag&(unix.ECHO|unix.ICANON) != 0 {
		t.Errorf("the terminal would echo a paste, or cut its lines: %+v", mode)
	}
}

func TestSignalsEndTheChatAndRestoreTheTerminal(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		for keys, shown := range map[string]string{"half a line": "line", "one\r": `one\r\n[ -~]{5}`} {
			u := startChat(t, endless...)
			u.press(keys)
			u.expect(shown)
			check(t, u.weft.Process.Signal(signal))
			u.expectExit(1)
		}
	}
}

func TestCtrlCEndsARunThatIsNoChat(t *testing.T) {
	u := startRun(t, "xterm", append(endless, "one")...)
	u.expect(`[ -~]{5}`)
	u.press("\x03")
	u.expect("weft: interrupted")
}

func TestChatOnADumbTerminal(t *testing.T) {
	u := startRun(t, "dumb", endless...)
	shown := u.expect("\n> ")
	u.press("one\r")
	shown += u.expect(`one\r\n[ -~]{5}`)
	u.press("\x03")
	shown += u.expect("stopped\r\n> ")
	u.press("\x04")
	if err := u.weft.Wait(); err != nil || strings.Contains(shown, "\x1b") {
		t.Errorf("got %v after %q", err, shown)
	}
}

func TestChatDropsTheOldestTurns(t *testing.T) {
	const answer, system = 60, 100
	u := startChat(t, "-n", fmt.Sprint(answer), "-system", strings.Repeat("S", system))
	opening := promptLength(t, u.say("a")) - 1
	turn := func(question int) int { return userMarkers + question + answerMarkers + answer }
	u.say(strings.Repeat("b", 40))

	shown := u.say(paste(strings.Repeat("x", 600)))
	if !strings.Contains(shown, "does not fit") || strings.Contains(shown, "dropped") {
		t.Errorf("a message that can never fit showed %q", shown)
	}
	if got, want := promptLength(t, u.say("c")), opening+turn(1)+turn(40)+1; got != want {
		t.Errorf("after it the prompt has %d tokens, want all %d", got, want)
	}
	// This prompt would fit the context of 512, but its answer would not.
	shown = u.say(strings.Repeat("d", 70))
	if got, want := promptLength(t, shown), opening+turn(1)+70; got != want ||
		!strings.Contains(shown, "dropped the oldest 2 of 3 turns") || !strings.Contains(shown, "answer: 60 tokens") {
		t.Errorf("got %q, want a prompt of %d tokens", shown, want)
	}
}

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// A peer is llguidance in a Python process, which answers each line of JSON with another.
type peer struct {
	name    string
	process *exec.Cmd
	in      io.WriteCloser
	out     *json.Decoder
}

func startPeer(python, script string, v vocabulary) (*peer, error) {
	p := &peer{process: exec.Command(python, script)}
	p.process.Stderr = os.Stderr
	in, err1 := p.process.StdinPipe()
	out, err2 := p.process.StdoutPipe()
	if err := errors.Join(err1, err2, p.process.Start()); err != nil {
		return nil, err
	}
	p.in, p.out = in, json.NewDecoder(out)
	if err := p.ask(map[string]any{"tokenizer": string(v.file), "size": vocabularySize, "end": endToken}, &p.name); err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

func (p *peer) ask(question, answer any) error {
	err := json.NewEncoder(p.in).Encode(question)
	if err == nil {
		err = p.out.Decode(answer)
	}
	if err != nil {
		return fmt.Errorf("llguidance did not answer: %w", err)
	}
	return nil
}

func (p *peer) close() error { return errors.Join(p.in.Close(), p.process.Wait()) }

// Package sniff recognises the files that people have in place of a model, so
// that an error can say which it is and what to do. It also reads what a
// file's name says, for the hub and for folders alike.
package sniff

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// PickleAdvice says why a pickle is refused and what to do instead.
const PickleAdvice = "loading one can run code, so it is not read; " +
	"use the model's .safetensors or .gguf files, or convert it with transformers' save_pretrained"

var signatures = []struct{ prefix, what string }{
	{"version https://git-lfs", "a Git LFS pointer, not the file itself: run `git lfs pull` in its repository, or download the file"},
	{"PK\x03\x04", "a zip archive, as PyTorch pickles (.bin, .pt, .pth) are: " + PickleAdvice},
	{"\x1f\x8b\x08", "compressed with gzip: unpack it first"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd: unpack it first"},
	{"\x89HDF\r\n", "an HDF5 (TensorFlow) file: use the model's .safetensors or .gguf files"},
	{"GGUF", "a GGUF file: give it a name that ends in .gguf and open it as one"},
	{"lmgg", oldGGML},
	{"fmgg", oldGGML},
	{"tjgg", oldGGML},
}

const oldGGML = "in the GGML format that GGUF replaced: download a .gguf version of the model"

// Diagnose says what data is, given that it is not the format that was wanted.
// It returns nil if it cannot tell.
func Diagnose(data []byte) error {
	if len(data) == 0 {
		return fmt.Errorf("the file is empty, as after a download that was cut off; download it again (%w)", io.ErrUnexpectedEOF)
	}
	if what := identify(data[:min(len(data), 512)]); what != "" {
		return errors.New("the file is " + what)
	}
	return nil
}

func identify(head []byte) string {
	if IsSafetensors(head) {
		return "a safetensors file: open the folder that holds it and its config.json"
	}
	for _, s := range signatures {
		if bytes.HasPrefix(head, []byte(s.prefix)) {
			return s.what
		}
	}
	text := bytes.ToLower(bytes.TrimLeft(head, "\ufeff \t\r\n"))
	switch {
	case len(head) > 2 && head[0] == 0x80 && head[1] >= 2 && head[1] <= 5:
		return "a Python pickle (.bin, .pt, .pth): " + PickleAdvice
	case bytes.HasPrefix(text, []byte("<!doctype html")), bytes.HasPrefix(text, []byte("<")) && bytes.Contains(text, []byte("<html")):
		return "an HTML page, probably an error or sign-in page saved by the download: download it again from its direct (resolve/) URL"
	case bytes.HasPrefix(text, []byte("<?xml")), bytes.HasPrefix(text, []byte(`{"error"`)):
		return "a server's error message saved by the download: download it again"
	case len(head) >= 16 && len(bytes.TrimLeft(head, "\x00")) == 0:
		return "zeros at its start, as after a download that was cut off: download it again"
	}
	return ""
}

// IsSafetensors reports whether data starts as a safetensors file does: with a
// 64-bit length whose upper half is zero, and then a JSON object.
func IsSafetensors(data []byte) bool {
	return len(data) > 8 && binary.LittleEndian.Uint32(data[4:]) == 0 && data[8] == '{'
}

// CutOff is the error for a file of have bytes in which what ends at byte need.
// It wraps io.ErrUnexpectedEOF.
func CutOff(what string, have int, need uint64) error {
	return fmt.Errorf("the file is cut off: it has %d bytes and %s needs %d; download it again (%w)",
		have, what, need, io.ErrUnexpectedEOF)
}

package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing/fstest"

	"github.com/weft/weft/tokenizer"
)

func readGzip(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return io.ReadAll(r)
}

// Llama 3's.
const (
	vocabularySize = 128_256
	endToken       = 128_000
	wordPattern    = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// A vocabulary is one tokenizer.json, which both engines load.
type vocabulary struct {
	file      []byte
	tokenizer *tokenizer.Tokenizer
}

func loadVocabulary(folder string) (v vocabulary, err error) {
	tokens, err1 := readGzip(filepath.Join(folder, "encoder.json.gz"))
	merges, err2 := readGzip(filepath.Join(folder, "vocab.bpe.gz"))
	if err := errors.Join(err1, err2); err != nil {
		return v, err
	}
	type object = map[string]any
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false}
	split := object{"type": "Split", "pattern": object{"Regex": wordPattern}, "behavior": "Isolated", "invert": false}
	v.file, err = json.Marshal(object{
		"added_tokens": []object{{
			"id": endToken, "content": "<|end|>", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
		}},
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": []object{split, byteLevel}},
		"decoder":       byteLevel,
		"model": object{
			"type": "BPE", "ignore_merges": true, "vocab": json.RawMessage(tokens),
			"merges": strings.Split(strings.TrimSuffix(string(merges), "\n"), "\n"),
		},
	})
	if err == nil {
		v.tokenizer, err = tokenizer.FromFS(fstest.MapFS{"tokenizer.json": {Data: v.file}})
	}
	return v, err
}

// A benchCase is one of MaskBench's files.
type benchCase struct {
	Name   string
	Schema json.RawMessage
	Tests  []struct {
		Valid bool
		Data  json.RawMessage
	}
}

func loadCases(path string, every int) (cases []benchCase, err error) {
	var records []string // the lines of a file, or the names in a folder
	packed := strings.HasSuffix(path, ".gz")
	if packed {
		var data []byte
		data, err = readGzip(path)
		records = strings.Split(strings.TrimSpace(string(data)), "\n")
	} else if records, err = filepath.Glob(filepath.Join(path, "*.json")); len(records) == 0 {
		err = fmt.Errorf("%s is no folder of .json files", path)
	}
	for i := 0; i < len(records) && err == nil; i += every {
		c, data := benchCase{Name: fmt.Sprint("line ", i+1)}, []byte(records[i])
		if !packed {
			c.Name = filepath.Base(records[i])
			data, err = os.ReadFile(records[i])
		}
		if err = errors.Join(err, json.Unmarshal(data, &c)); err != nil {
			err = fmt.Errorf("%s: %w", c.Name, err)
		}
		cases = append(cases, c)
	}
	return cases, err
}

func (c benchCase) task(v vocabulary) (t task, err error) {
	t = task{Schema: dumps(c.Schema), Instances: [][]int32{}}
	for _, test := range c.Tests {
		ids, err := v.tokenizer.Encode(dumps(test.Data), tokenizer.EncodeOptions{})
		if err != nil {
			return t, err
		}
		t.Instances = append(t.Instances, append(ids, endToken))
	}
	return t, nil
}

var (
	jsonPiece  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[,:]|\s+`)
	jsonEscape = regexp.MustCompile(`\\u[dD][89abAB]..\\u....|\\u....|\\.`)
)

// dumps writes JSON as MaskBench does, with Python's json.dumps and ensure_ascii=False.
func dumps(data json.RawMessage) string {
	return jsonPiece.ReplaceAllStringFunc(string(data), func(piece string) string {
		switch piece[0] {
		case ',', ':':
			return piece + " "
		case '"':
			return jsonEscape.ReplaceAllStringFunc(piece, func(escape string) string {
				var char string
				if json.Unmarshal([]byte(`"`+escape+`"`), &char) != nil || char < " " || char == `"` || char == `\` {
					return escape
				}
				return char
			})
		}
		return ""
	})
}

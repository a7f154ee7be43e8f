package tokenizer

import (
	"slices"
	"strings"
	"testing"
)

func TestWordList(t *testing.T) {
	list := strings.Join(tinyWords, "\n") + "\n"
	whole := EncodeOptions{AddSpecial: true, ParseSpecial: true}
	for _, saved := range []string{list, "\ufeff" + strings.ReplaceAll(list, "\n", "\r\n")} {
		checkTokens(t, must(FromFS(folder("vocab.txt", saved))), "Un CAFÉ[SEP]世x", whole, "[CLS] un cafe [SEP] 世 [UNK] [SEP]")
	}
	for settings, want := range map[string]string{`{"do_lower_case": false}`: "Un café", `{"strip_accents": false}`: "un café"} {
		checkTokens(t, must(FromFS(folder("vocab.txt", list, "tokenizer_config.json", settings))), "Un café", EncodeOptions{}, want)
	}
	_, err := FromFS(folder("vocab.txt", "[UNK]\na\n"))
	checkError(t, err, "vocab.txt: it lacks the tokens for the start and the end")
	_, err = FromFS(folder("vocab.txt", list, "tokenizer_config.json", `{"tokenizer_class": "BertJapaneseTokenizer"}`))
	checkError(t, err, "BertJapaneseTokenizer")
}

func TestPublishedWordListsMatchTheirTokenizerJSON(t *testing.T) {
	for _, repo := range []string{"sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2", "google-bert/bert-base-multilingual-cased"} {
		open := func(file string) *Tokenizer {
			return must(FromFS(folder(file, hubFile(t, repo, file), "tokenizer_config.json", hubFile(t, repo, "tokenizer_config.json"))))
		}
		got, want := open("vocab.txt"), open("tokenizer.json")
		for _, text := range variedTexts(1000, "[SEP]", "</s>", "[UNK]") {
			opts := EncodeOptions{AddSpecial: true, ParseSpecial: true}
			if a, b := must(got.Encode(text, opts)), must(want.Encode(text, opts)); !slices.Equal(a, b) {
				t.Fatalf("%s: %+q gave %v, want %v", repo, text, a, b)
			}
		}
	}
}

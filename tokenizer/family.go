package tokenizer

import "strings"

// A family is the pre-tokenizer and settings of a byte-level vocabulary, for
// the formats that give only a name.
type family struct {
	patterns   []string // applied in turn, each to the pieces of the one before
	nfc        bool
	wholeWords bool
	addBOS     bool // unless the file says otherwise
}

// families is keyed by GGUF's tokenizer.ggml.pre. The names, and the settings
// that go with each, are llama.cpp's.
var families = func() map[string]family {
	byName := map[string]family{}
	for names, f := range map[string]family{
		"gpt-2 phi-2 a.x-4.0 exaone4 gigachat granite-docling jais mellum modern-bert mpt olmo roberta-bpe trillion " +
			"jina-de jina-es jina-v1-en jina-v2-code jina-v2-de jina-v2-es": {patterns: []string{gpt2Pattern}},
		"smollm starcoder refact codeshell command-r exaone mellum2 minerva-7b": {patterns: []string{`\p{N}`, gpt2Pattern}},

		"llama-bpe llama3 llama-v3 falcon3 falcon-h1 jina-v5-nano lfm2 midm-2.0": {patterns: []string{llama3Pattern}, wholeWords: true, addBOS: true},
		"glm4 glm5":                  {patterns: []string{llama3Pattern}, wholeWords: true},
		"dbrx smaug-bpe chatglm-bpe": {patterns: []string{llama3Pattern}},
		// Its own second pattern takes any number of digits, but is never given more than three.
		"minicpm5": {patterns: []string{`\p{N}{1,3}`, llama3Pattern}, wholeWords: true},

		"qwen2 deepseek-r1-qwen": {patterns: []string{qwen2Pattern}, nfc: true},
		"qwen35":                 {patterns: []string{qwen35Pattern}, nfc: true},
		"bailingmoe bailingmoe2 llada-moe domyn-edge f2llmv2 grok-2 hunyuan kormo megrez solar-open stablelm2": {patterns: []string{qwen2Pattern}},

		"tekken pixtral nemotron-3.5-embed":       {patterns: []string{tekkenPattern}, wholeWords: true, addBOS: true},
		"gpt-4o llama4 kanana2 minimax-m2 talkie": {patterns: []string{gpt4oPattern}},
		"granite-embed-multi-97m inkling2":        {patterns: []string{gpt4oPattern}, wholeWords: true},

		"deepseek-coder": {patterns: []string{"[\r\n]", `\s?\p{L}+`, `\s?\p{P}+`, deepSeekAsian, `\p{N}`}},
		"deepseek-llm":   {patterns: []string{"[\r\n]", deepSeekCased, deepSeekSigns, lineEndBlanks, deepSeekAsian, `\p{N}+`}},
		"deepseek-v3 hunyuan-dense hy_v4 joyai-llm": {patterns: []string{`\p{N}{1,3}`, "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+", deepSeek3Pattern}},
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = f
		}
	}
	return byName
}()

// These are escaped because an editor that normalizes Unicode would change them.
const (
	deepSeekAsian = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+"
	deepSeekSigns = `\s?` + "[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+"
	deepSeekCased = `\s?[` +
		"A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373" +
		"\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F" +
		"\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77" +
		"\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D" +
		"\u1F5F-\u1F7D\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB" +
		"\u1FE0-\u1FEC\u1FF2-\u1FF4\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128" +
		"\u212A-\u212D\u212F-\u2134\u2139\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4" +
		"\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF" +
		"\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB" +
		"\U00010C80-\U00010CB2\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943" +
		`]+`
)

func (t *Tokenizer) useFamily(f family) error {
	t.byteLevel, t.bpe.rawBytes, t.bpe.wholeWords = true, true, f.wholeWords
	if f.nfc {
		t.normalizers = append(t.normalizers, unicodeForms["NFC"].normalizer())
	}
	return t.isolate(f.patterns...)
}

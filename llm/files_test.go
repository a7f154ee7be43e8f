package llm_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/weft/weft"
	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/gguf"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

func caseFile(name, file string) []byte {
	return must(os.ReadFile(filepath.Join(toyCases, name, file)))
}

// editedCase returns a toy case's folder with a change to its config.json.
func editedCase(t *testing.T, name string, edit func(config map[string]any)) fstest.MapFS {
	t.Helper()
	var config map[string]any
	if err := json.Unmarshal(caseFile(name, "config.json"), &config); err != nil {
		t.Fatal(err)
	}
	edit(config)
	return fstest.MapFS{"config.json": tinymodel.JSON(config), "model.safetensors": {Data: caseFile(name, "model.safetensors")}}
}

// with returns an edit that sets some fields, and deletes those given as nil.
func with(fields map[string]any) func(map[string]any) {
	return func(config map[string]any) {
		maps.Copy(config, fields)
		maps.DeleteFunc(config, func(key string, v any) bool { _, named := fields[key]; return named && v == nil })
	}
}

func caseTensors(name string) []safetensors.Tensor {
	return must(safetensors.Parse(caseFile(name, "model.safetensors"))).Tensors()
}

// caseWithTensors returns a toy case's folder with other weights.
func caseWithTensors(name string, tensors []safetensors.Tensor) fstest.MapFS {
	return fstest.MapFS{"config.json": {Data: caseFile(name, "config.json")}, "model.safetensors": {Data: modeltest.Safetensors(tensors...)}}
}

func caseGGUF(name string) modeltest.GGUF {
	f := must(gguf.Parse(caseFile(name, "model.gguf")))
	g := modeltest.GGUF{Metadata: map[string]any{}, Tensors: f.Tensors()}
	for _, key := range f.Keys() {
		g.Metadata[key] = must(f.Value(key))
	}
	return g
}

func folderOf(files map[string][]byte) fstest.MapFS {
	folder := fstest.MapFS{}
	for name, data := range files {
		folder[name] = &fstest.MapFile{Data: data}
	}
	return folder
}

func checkCase(t *testing.T, name string, m *llm.Model) {
	t.Helper()
	readExpectation(t, filepath.Join(toyCases, name)).check(t, m)
}

func TestConfigSpellings(t *testing.T) {
	type object = map[string]any
	for _, c := range []struct {
		name, model string
		fields      object
	}{
		{"rope_scaling with type", "llama2-linear", object{"rope_parameters": nil, "rope_scaling": object{"type": "linear", "factor": 4}}},
		{"rope_scaling with rope_type", "llama3", object{"rope_parameters": nil, "rope_theta": 5e5, "rope_scaling": object{
			"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64,
		}}},
		{"YaRN added to a published file", "qwen2-yarn", object{
			"rope_parameters": object{"rope_type": "default", "rope_theta": 1e6}, "max_position_embeddings": 64,
			"rope_scaling": object{"type": "yarn", "factor": 8, "original_max_position_embeddings": 64},
		}},
		{"Gemma's linear scaling is for its global layers", "gemma3", object{
			"rope_parameters": nil, "layer_types": nil, "rope_scaling": object{"rope_type": "linear", "factor": 8},
		}},
		{"a dtype that the tensors contradict", "qwen3", object{"dtype": "float32", "torch_dtype": "float16"}},
		{"nulls", "qwen3", object{
			"rope_scaling": json.RawMessage("null"), "rms_norm_eps": json.RawMessage("null"), "quantization_config": json.RawMessage("null"),
		}},
		{"a window that is turned off", "qwen3", object{"layer_types": nil, "sliding_window": 8, "max_window_layers": 0}},
		{"SmolLM3 by its interval", "smollm3", object{"no_rope_layers": nil, "layer_types": nil}},
		{"Granite 4 as it is published", "granite4", object{"layer_types": []string{"attention", "attention"}}},
		{"integers as floats", "mistral", object{"hidden_size": json.RawMessage("3.2e1"), "sliding_window": json.RawMessage("24.0")}},
		{"AWQ in capitals", "awq-32", object{"quantization_config": object{"quant_method": "awq", "version": "GEMM", "group_size": 32}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			checkCase(t, c.model, openFS(t, editedCase(t, c.model, with(c.fields)), ".", llm.Options{}))
		})
	}
}

func TestConfigEncodings(t *testing.T) {
	text := strings.ReplaceAll(string(caseFile("llama3", "config.json")), "\n", "\r\n")
	wide := must(binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+text))))
	for _, data := range [][]byte{[]byte("\ufeff" + text), wide} {
		folder := folderOf(map[string][]byte{"config.json": data, "model.safetensors": caseFile("llama3", "model.safetensors")})
		checkCase(t, "llama3", openFS(t, folder, ".", llm.Options{}))
	}
}

func TestTiedEmbeddings(t *testing.T) {
	tensors := caseTensors("llama3")
	at := slices.IndexFunc(tensors, func(t safetensors.Tensor) bool { return t.Name == "model.embed_tokens.weight" })
	head := tensors[at]
	head.Name = "lm_head.weight"
	alone := openFS(t, caseWithTensors("llama3", tensors), ".", llm.Options{})
	for name, list := range map[string][]safetensors.Tensor{
		"both":            append(slices.Clone(tensors), head),
		"the output only": slices.Replace(slices.Clone(tensors), at, at+1, head),
	} {
		m := openFS(t, caseWithTensors("llama3", list), ".", llm.Options{})
		if checkCase(t, "llama3", m); m.Info().WeightBytes != alone.Info().WeightBytes {
			t.Errorf("%s: the weights take %d bytes, want %d", name, m.Info().WeightBytes, alone.Info().WeightBytes)
		}
	}
	// An output matrix of its own wins over a configuration that says otherwise, as in transformers.
	checkCase(t, "mistral", openFS(t, editedCase(t, "mistral", with(map[string]any{"tie_word_embeddings": true})), ".", llm.Options{}))
}

// A base model is what transformers saves of a causal one's attribute "model".
func TestBaseModelsLoad(t *testing.T) {
	for _, entry := range must(os.ReadDir(toyCases)) {
		for _, prefix := range []string{"", "language_model."} {
			t.Run(entry.Name()+"/"+prefix, func(t *testing.T) {
				tensors := caseTensors(entry.Name())
				for i, tensor := range tensors {
					if rest, ok := strings.CutPrefix(tensor.Name, "model."); ok {
						tensors[i].Name = prefix + strings.TrimPrefix(rest, "language_model.")
					}
				}
				checkCase(t, entry.Name(), openFS(t, caseWithTensors(entry.Name(), tensors), ".", llm.Options{}))
			})
		}
	}
}

func TestShardsAndParts(t *testing.T) {
	files := modeltest.Shards(3, caseTensors("mistral")...)
	files["config.json"], files["consolidated.safetensors"] = caseFile("mistral", "config.json"), []byte("not to be read")
	for _, name := range []string{".", "config.json", "model.safetensors.index.json", "model-00002-of-00003.safetensors"} {
		checkCase(t, "mistral", openFS(t, folderOf(files), name, llm.Options{}))
	}

	parts := folderOf(caseGGUF("qwen3").Split("models/x", 2))
	for _, name := range []string{"models", "models/x-00001-of-00002.gguf"} {
		checkCase(t, "qwen3", openFS(t, parts, name, llm.Options{}))
	}
	delete(parts, "models/x-00002-of-00002.gguf")
	_, err := llm.OpenFS(t.Context(), parts, "models/x-00001-of-00002.gguf", llm.Options{Backend: "ref"})
	wantError(t, err, "x-00002-of-00002.gguf")
}

func TestPaths(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "mes modèles")
	path := modeltest.WriteFile(t, dir, "Été 1.GGUF", caseFile("llama3", "model.gguf"))
	for _, name := range []string{path, dir} {
		checkCase(t, "llama3", openPath(t, name, llm.Options{}))
	}

	snapshot := t.TempDir()
	for i, name := range []string{"config.json", "model.safetensors"} {
		blob := modeltest.WriteFile(t, dir, "blob"+string(rune('0'+i)), caseFile("llama3", name))
		if err := os.Symlink(blob, filepath.Join(snapshot, name)); err != nil {
			t.Skipf("no symbolic links here: %v", err)
		}
	}
	checkCase(t, "llama3", openPath(t, snapshot, llm.Options{}))
}

func TestAFolderChoosesTheModelAmongItsCompanions(t *testing.T) {
	for model, companions := range map[string]string{
		"m-Q4_K_M.gguf":       "imatrix.gguf m.imatrix.gguf mmproj-F16.gguf m.mmproj-f16.gguf mtp-m.gguf eagle3-m.gguf DFlash-m.gguf ._m-Q4_K_M.gguf",
		"m-imatrix-Q4_0.gguf": "mmproj-F16.gguf imatrix.gguf",
		"mtp-tuned.gguf":      "",
	} {
		files := map[string][]byte{model: caseFile("llama3", "model.gguf")}
		for name := range strings.FieldsSeq(companions) {
			files[name] = []byte("not to be read")
		}
		checkCase(t, "llama3", openFS(t, folderOf(files), ".", llm.Options{}))
	}
}

func TestRefusedModels(t *testing.T) {
	type object = map[string]any
	config := func(model string, fields object) fstest.MapFS { return editedCase(t, model, with(fields)) }
	quantized := func(q object) fstest.MapFS { return config("awq-32", object{"quantization_config": q}) }
	file := func(data []byte) fstest.MapFS { return folderOf(map[string][]byte{"x.gguf": data}) }
	edited := func(edit func(*modeltest.GGUF)) fstest.MapFS {
		g := caseGGUF("llama3")
		edit(&g)
		return file(g.Bytes())
	}
	beside := func(name string, data []byte) fstest.MapFS {
		return folderOf(map[string][]byte{"config.json": caseFile("llama3", "config.json"), name: data})
	}
	whole, pointer := caseFile("llama3", "model.gguf"), []byte("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
	extra := safetensors.Tensor{Name: "model.layers.1.mlp.up_proj.bias", Type: safetensors.F32, Shape: []int{1}, Data: make([]byte, 4)}
	for name, c := range map[string]struct {
		folder      fstest.MapFS
		unsupported bool
		want        []string
	}{
		"architecture": {config("llama3", object{"model_type": "mamba"}), true, []string{`"mamba"`, "llama, mistral, qwen2, qwen3, gemma3"}},
		"rope kind":    {config("llama3", object{"rope_scaling": object{"type": "dynamic"}}), true, []string{`"dynamic"`, "linear, llama3, longrope"}},
		"activation":   {config("llama3", object{"hidden_act": "relu"}), true, []string{`"relu"`}},
		"soft cap":     {config("gemma3", object{"final_logit_softcapping": 30}), true, []string{"final_logit_softcapping"}},
		"Mamba layers": {config("granite4", object{"layer_types": []string{"attention", "mamba"}}), true, []string{`"mamba"`}},
		"GEMV":         {quantized(object{"quant_method": "awq", "version": "GEMV"}), true, []string{`"GEMV"`, `"gemm"`}},
		"GPTQ":         {quantized(object{"quant_method": "gptq", "bits": 8}), true, []string{"GPTQ with 8 bits", "AWQ"}},
		"extra tensor": {caseWithTensors("llama3", append(caseTensors("llama3"), extra)), true, []string{extra.Name}},
		"GGUF architecture": {edited(func(g *modeltest.GGUF) { g.Metadata["general.architecture"] = "rwkv6" }), true,
			[]string{`"rwkv6"`, "qwen3"}},
		"experts": {edited(func(g *modeltest.GGUF) { g.Metadata["llama.expert_count"] = 8 }), false, []string{"experts for each token"}},
		"GGUF type": {edited(func(g *modeltest.GGUF) { g.Tensors[0].Type, g.Tensors[0].Data = gguf.Q8_1, make([]byte, 51*36) }), true,
			[]string{"Q8_1", "token_embd.weight", "Q4_K, Q5_K, Q6_K"}},

		"short list":       {config("smollm3", object{"no_rope_layers": []int{1}}), false, []string{"no_rope_layers has 1 entries for 5"}},
		"a factor of 0":    {config("granite", object{"residual_multiplier": 0}), false, []string{"residual multiplier is 0"}},
		"wrong group":      {quantized(object{"quant_method": "awq", "group_size": 128}), false, []string{"q_proj", "groups of 128"}},
		"unexplained AWQ":  {config("awq-32", object{"quantization_config": nil}), false, []string{"quantization_config"}},
		"wrong head size":  {config("llama3", object{"head_dim": nil}), false, []string{"q_proj.weight", "[64 32]", "[32 32]"}},
		"missing layer":    {config("llama3", object{"num_hidden_layers": 3}), false, []string{"model.layers.2.input_layernorm.weight is missing"}},
		"missing output":   {config("llama3", object{"tie_word_embeddings": false}), false, []string{"lm_head.weight is missing", "base model"}},
		"a billion layers": {config("llama3", object{"num_hidden_layers": 1e9}), false, []string{"layers", "limit"}},
		"missing key":      {edited(func(g *modeltest.GGUF) { delete(g.Metadata, "llama.block_count") }), false, []string{"llama.block_count"}},
		"vocabulary only":  {edited(func(g *modeltest.GGUF) { g.Tensors = nil }), false, []string{"vocabulary"}},
		"cut off":          {file(whole[:len(whole)/2]), false, []string{"cut off"}},
		"LFS pointer":      {file(pointer), false, []string{"Git LFS"}},
		"LFS weights":      {beside("model.safetensors", pointer), false, []string{"Git LFS"}},
		"error page":       {file([]byte("<!DOCTYPE html><html>404</html>")), false, []string{"HTML"}},
		"pickle":           {beside("pytorch_model.bin", []byte("PK\x03\x04")), false, []string{"pytorch_model.bin", "safetensors"}},
		"empty folder":     {fstest.MapFS{}, false, []string{"no GGUF file and no config.json"}},
		"two files":        {folderOf(map[string][]byte{"a.gguf": whole, "b.gguf": whole}), false, []string{"a.gguf, b.gguf"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := llm.OpenFS(t.Context(), c.folder, ".", llm.Options{Backend: "ref"})
			if wantError(t, err, c.want...); errors.Is(err, llm.ErrUnsupported) != c.unsupported {
				t.Errorf("%v: ErrUnsupported should be %v", err, c.unsupported)
			}
		})
	}
}

func TestNamesFromAFileAreQuotedAndCut(t *testing.T) {
	name := "two\nlines \x1b[2J" + strings.Repeat("long", 200)
	oddTensor := safetensors.Tensor{Name: "model.norm." + name, Type: safetensors.F32, Shape: []int{1}, Data: make([]byte, 4)}
	folders := []fstest.MapFS{
		caseWithTensors("llama3", append(caseTensors("llama3"), oddTensor)),
		caseGGUFWith("llama3", map[string]any{"rope.scaling.type": name}),
	}
	for key, value := range map[string]any{"model_type": name, "hidden_act": name, "layer_types": []string{name, name}} {
		folders = append(folders, editedCase(t, "llama3", with(map[string]any{key: value})))
	}
	for _, folder := range folders {
		_, err := llm.OpenFS(t.Context(), folder, ".", llm.Options{Backend: "ref"})
		if wantError(t, err, `two\nlines \x1b[2Jlong`); len(err.Error()) > 400 {
			t.Errorf("the error has %d bytes: %v", len(err.Error()), err)
		}
	}
}

func TestALayerThatIsNotRunIsLogged(t *testing.T) {
	var log bytes.Buffer
	folder := editedCase(t, "llama3", with(map[string]any{"num_hidden_layers": 1}))
	openFS(t, folder, ".", llm.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	if !strings.Contains(log.String(), "left out") || !strings.Contains(log.String(), "model.layers.1.") {
		t.Errorf("the log is %q", log.String())
	}
}

func TestOpenErrors(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.gguf")
	_, err := llm.Open(t.Context(), missing, llm.Options{Backend: "ref"})
	if wantError(t, err, missing); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want fs.ErrNotExist", err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := llm.OpenFS(cancelled, tinymodel.Chat(), ".", llm.Options{Backend: "ref"}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	for _, c := range []struct {
		opt  llm.Options
		kind error
		want string
	}{
		{llm.Options{CacheBytes: 1 << 50, Context: 512}, weft.ErrOutOfMemory, "free"},
		{llm.Options{CacheBytes: 100}, llm.ErrInvalid, "CacheBytes"},
		{llm.Options{CacheBytes: 1 << 20, Context: 1 << 20}, llm.ErrInvalid, "1048576 tokens"},
		{llm.Options{MaxBatch: -1}, llm.ErrInvalid, "MaxBatch"},
		{llm.Options{Context: -1}, llm.ErrInvalid, "Context"},
		{llm.Options{ChatTemplate: "{% if"}, llm.ErrInvalid, "ChatTemplate"},
	} {
		c.opt.Backend = fastBackend()
		_, err := llm.OpenFS(t.Context(), tinymodel.Chat(), ".", c.opt)
		if wantError(t, err, c.want); !errors.Is(err, c.kind) {
			t.Errorf("%+v: got %v, want %v", c.opt, err, c.kind)
		}
	}
}

func TestNaNWeightsFailTheRequestAlone(t *testing.T) {
	tensors, folder := tinymodel.Tensors(), tinymodel.Chat()
	copy(tensors[0].Data[4*tinymodel.Hidden*'!':], modeltest.Float32s(float32(math.NaN())))
	folder["model.safetensors"].Data = modeltest.Safetensors(tensors...)
	onEachBackend(t, func(t *testing.T, backend string) {
		m, opt := openFS(t, folder, ".", llm.Options{Backend: backend}), llm.GenerateOptions{MaxTokens: 3, LogitBias: map[int32]float64{'!': -100}}
		want := collect(t, m.Generate(t.Context(), "a", opt))
		_, err := m.Generate(t.Context(), "!!!!!!!!!!!!!!!!", opt).Collect()
		wantError(t, err, "NaN")
		// The page that was poisoned is the next one to be used.
		if got := collect(t, m.Generate(t.Context(), "a", opt)); got.Text != want.Text || m.Health() != nil {
			t.Errorf("afterwards: got %q and health %v, want %q", got.Text, m.Health(), want.Text)
		}
	})
}

// randomBlocks returns a tensor of a quantised type and the same values as F32. Every 16-bit word
// is a small float16, so whichever of them are the block's scales, the values stay moderate.
func randomBlocks(random *rand.Rand, name string, kind gguf.Type, rows, cols int) (packed, plain gguf.Tensor) {
	elements, size := kind.Block()
	var data []byte
	for range rows * cols / elements * size / 2 {
		data = binary.LittleEndian.AppendUint16(data, uint16(random.Uint32())&0x83ff|0x0800)
	}
	for at := 0; kind == gguf.MXFP4 && at < len(data); at += size {
		data[at] = 119 + data[at]%4 // its scale is a power of two, and 127 stands for 1
	}
	values := make([]float32, rows*cols)
	if err := cpuref.Decode(values, kind.String(), data); err != nil {
		panic(err)
	}
	shape := []int{rows, cols}
	return gguf.Tensor{Name: name, Type: kind, Shape: shape, Data: data}, gguf.Tensor{Name: name, Shape: shape, Data: modeltest.Float32s(values...)}
}

func TestEveryWeightTypeLoads(t *testing.T) {
	const width = 256
	metadata := map[string]any{
		"general.architecture": "llama", "llama.block_count": 1, "llama.embedding_length": width,
		"llama.feed_forward_length": width, "llama.context_length": 64, "llama.attention.head_count": 4,
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, kind := range []gguf.Type{
		gguf.F16, gguf.Q8_0, gguf.Q4_0, gguf.Q4_1, gguf.Q5_0, gguf.Q5_1, gguf.Q2_K, gguf.Q3_K, gguf.Q4_K, gguf.Q5_K, gguf.Q6_K,
		gguf.MXFP4, gguf.IQ4_NL, gguf.IQ4_XS, gguf.IQ2_XXS, gguf.IQ2_XS, gguf.IQ2_S, gguf.IQ3_XXS, gguf.IQ3_S,
	} {
		packed, plain := modeltest.GGUF{Metadata: metadata}, modeltest.GGUF{Metadata: metadata}
		for name := range strings.FieldsSeq("token_embd blk.0.attn_q blk.0.attn_k blk.0.attn_v blk.0.attn_output blk.0.ffn_gate blk.0.ffn_up blk.0.ffn_down") {
			a, b := randomBlocks(random, name+".weight", kind, width, width)
			packed.Tensors, plain.Tensors = append(packed.Tensors, a), append(plain.Tensors, b)
		}
		for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
			norm := gguf.Tensor{Name: name + ".weight", Shape: []int{width}, Data: bytes.Repeat(modeltest.Float32s(0.1), width)}
			packed.Tensors, plain.Tensors = append(packed.Tensors, norm), append(plain.Tensors, norm)
		}
		folder, tokens := folderOf(map[string][]byte{"packed.gguf": packed.Bytes(), "plain.gguf": plain.Bytes()}), letters(0, 5)
		want := logits(t, openFS(t, folder, "plain.gguf", llm.Options{Backend: "ref"}), tokens, 0)
		for _, backend := range backends() {
			m := openFS(t, folder, "packed.gguf", llm.Options{Backend: backend})
			if got := worstError(logits(t, m, tokens, 0), want); !(got < tolerance(backend)) || m.Info().WeightTypes[0] != kind.String() {
				t.Errorf("%v on %s: the error is %g, and the types are %v", kind, backend, got, m.Info().WeightTypes)
			}
		}
	}
}

func TestInspect(t *testing.T) {
	info, err := llm.Inspect(t.Context(), filepath.Join(toyCases, "mistral", "model.gguf"), llm.Options{})
	if err != nil {
		t.Fatal(err)
	}
	const table, layer, norms = 51 * 32, 2*64*32 + 2*32*32 + 3*32*32, 5 * 32
	got := []int64{info.Parameters, info.WeightBytes, info.StepBytes, info.CacheBytesPerToken}
	want := []int64{2*table + 2*layer + norms, 4*table + 4*layer + 4*norms, 2*table + 4*layer + 4*norms, 2 * 2 * 2 * 32}
	if !slices.Equal(got, want) || info.Name != "model.gguf" || info.Format != "gguf" || info.Context != 512 || info.HasTokenizer {
		t.Errorf("got %+v, want the counts %v", info, want)
	}
}

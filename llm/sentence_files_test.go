package llm_test

import (
	"encoding/json"
	"io/fs"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft/hub"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/safetensors"
	"github.com/weft/weft/tools/modeltest"
	"github.com/weft/weft/tools/tinymodel"
)

// sentenceToy returns the folder of a toy, without its GGUF file.
func sentenceToy(name string) fstest.MapFS {
	folder, files := os.DirFS(filepath.Join(sentenceToys, name)), fstest.MapFS{}
	for _, file := range slices.Concat(must(fs.Glob(folder, "*.*")), must(fs.Glob(folder, "*/*"))) {
		files[file] = &fstest.MapFile{Data: must(fs.ReadFile(folder, file))}
	}
	delete(files, "model.gguf")
	return files
}

// withKeys returns a folder in which a JSON file has some keys replaced. keys is an object, or else the whole file, and
// "" removes the file.
func withKeys(folder fstest.MapFS, file, keys string) fstest.MapFS {
	folder = maps.Clone(folder)
	var object map[string]any
	switch {
	case keys == "":
		delete(folder, file)
	case folder[file] != nil && json.Unmarshal(folder[file].Data, &object) == nil && json.Unmarshal([]byte(keys), &object) == nil:
		folder[file] = tinymodel.JSON(object)
	default:
		folder[file] = &fstest.MapFile{Data: []byte(keys)}
	}
	return folder
}

func withTensors(folder fstest.MapFS, edit func([]safetensors.Tensor) []safetensors.Tensor) fstest.MapFS {
	tensors := slices.Clone(must(safetensors.Parse(folder["model.safetensors"].Data)).Tensors())
	folder = maps.Clone(folder)
	folder["model.safetensors"] = &fstest.MapFile{Data: modeltest.Safetensors(edit(tensors)...)}
	return folder
}

func TestSentenceFilesThatAreRefused(t *testing.T) {
	const pooling, dense, transformer = "1_Pooling/config.json", "2_Dense/config.json", "sentence_bert_config.json"
	modules := func(kinds ...string) string {
		var list []map[string]string
		for i, kind := range kinds {
			list = append(list, map[string]string{"type": "sentence_transformers.models." + kind, "path": []string{"", "1_Pooling", "2_Dense", "2_Dense"}[i]})
		}
		return string(tinymodel.JSON(list).Data)
	}
	for _, c := range []struct{ toy, file, keys, want string }{
		{"mpnet", pooling, `{"pooling_mode": "weightedmean"}`, `pooling by "weightedmean" is not supported`},
		{"mpnet", pooling, `{"pooling_mode": ["cls", "mean"]}`, `"cls with mean"`},
		{"mpnet", pooling, `{"pooling_mode": null, "pooling_mode_mean_sqrt_len_tokens": true}`, "mean_sqrt_len_tokens"},
		{"mpnet", pooling, "", "1_Pooling/config.json, which modules.json asks for, is missing"},
		{"mpnet", dense, `{"activation_function": "torch.nn.modules.activation.ReLU"}`, "ReLU"},
		{"mpnet", dense, `{"use_residual": true}`, "use_residual"},
		{"mpnet", dense, `{"module_output_name": "scores"}`, `to "scores"`},
		{"mpnet", dense, `{"in_features": 31}`, "turns 31 values into 24, but it is given 32"},
		{"mpnet", dense, `{"out_features": 8}`, "2_Dense/linear.weight has shape"},
		{"mpnet", dense, `{"bias": false}`, "2_Dense/linear.bias"},
		{"mpnet", "2_Dense/model.safetensors", "", "2_Dense/model.safetensors is missing"},
		{"mpnet", "modules.json", modules("Transformer", "Pooling", "LayerNorm"), `module 2, "LayerNorm"`},
		{"mpnet", "modules.json", modules("Transformer", "Pooling", "Normalize", "Dense"), `module 3, "Dense"`},
		{"mpnet", "modules.json", `[{"type": "x", "path": "../up"}]`, "not a path inside"},
		{"mpnet", "modules.json", `[{"type": `, "modules.json"},
		{"mpnet", "modules.json", "", "name a pooling"},
		{"mpnet", transformer, `{"max_seq_length": -1}`, "max_seq_length"},
		{"mpnet", transformer, `{"modality_config": {"message": {}}}`, "chat template"},
		{"mpnet", "tokenizer_config.json", `{"truncation_side": "left"}`, "truncation_side"},
		{"mpnet", "config_sentence_transformers.json", `{"default_prompt_name": "title"}`, "none of its prompts"},
		{"mpnet", "config_sentence_transformers.json", `{"model_type": "SparseEncoder"}`, "SparseEncoder"},
		{"bert", "config.json", `{"position_embedding_type": "alibi"}`, "alibi"},
		{"bert", "config.json", `{"hidden_act": "relu"}`, "relu"},
		{"bert", "config.json", `{"is_decoder": true}`, "is_decoder"},
		{"bert", "config.json", `{"hidden_size": 30, "num_attention_heads": 1}`, "multiples of 4"},
		{"qwen3", "config.json", `{"is_causal": false}`, "is_causal"},
		{"bert-reranker", "config.json", `{"id2label": {"0": "no", "1": "yes"}}`, "a classifier with 2 labels"},
		{"bert-reranker", "config_sentence_transformers.json", `{"activation_fn": "torch.nn.Softplus"}`, "Softplus"},
	} {
		_, err := llm.OpenFS(t.Context(), withKeys(sentenceToy(c.toy), c.file, c.keys), ".", llm.Options{Backend: "ref"})
		wantError(t, err, c.want)
	}
	for want, opt := range map[string]llm.Options{
		"only 128 positions": {Context: 129}, `cannot be "none"`: {Pooling: "none"}, `Pooling is "sum"`: {Pooling: "sum"},
	} {
		opt.Backend = "ref"
		_, err := llm.OpenFS(t.Context(), tinymodel.Embedder(), ".", opt)
		wantError(t, err, want)
	}
	_, err := llm.OpenFS(t.Context(), tinymodel.Chat(), ".", llm.Options{Backend: "ref", Pooling: "last"})
	wantKind(t, err, llm.ErrUnsupported, `embedding with architecture "llama"`)
}

func TestOtherSpellingsOfOneModel(t *testing.T) {
	toy := sentenceToy("bert")
	want := embedOne(t, openFS(t, toy, ".", llm.Options{}), "A fox", llm.EmbedOptions{})
	asFirstPublished := withTensors(toy, func(tensors []safetensors.Tensor) []safetensors.Tensor {
		renamer := strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
		for i := range tensors {
			tensors[i].Name = "bert." + renamer.Replace(tensors[i].Name)
		}
		for _, spare := range []string{"bert.embeddings.position_ids", "cls.predictions.bias"} {
			tensors = append(tensors, safetensors.Tensor{Name: spare, Type: safetensors.F32, Shape: []int{1}, Data: make([]byte, 4)})
		}
		return tensors
	})
	cased := withKeys(toy, "tokenizer.json", `{"normalizer": null}`)
	for name, c := range map[string]struct {
		folder  fstest.MapFS
		pooling string
	}{
		"old names":     {asFirstPublished, ""},
		"old pooling":   {withKeys(toy, "1_Pooling/config.json", "\ufeff{\r\n\"pooling_mode_cls_token\": true, \"pooling_mode_mean_tokens\": false}"), ""},
		"an option":     {withKeys(toy, "1_Pooling/config.json", `{"pooling_mode": "weightedmean"}`), "cls"},
		"do_lower_case": {withKeys(cased, "sentence_bert_config.json", `{"do_lower_case": true, "max_seq_length": null}`), ""},
	} {
		m := openFS(t, c.folder, ".", llm.Options{Pooling: c.pooling})
		if !slices.Equal(embedOne(t, m, "A fox", llm.EmbedOptions{}), want) || len(m.Info().LeftOut) > 0 {
			t.Errorf("with %s the model differs, or leaves out %q", name, m.Info().LeftOut)
		}
	}
	older := withKeys(withKeys(toy, "sentence_bert_config.json", ""), "sentence_roberta_config.json", `{"max_seq_length": 20}`)
	for context, want := range map[int]int{0: 20, 10: 10, 128: 128} {
		if got := openFS(t, older, ".", llm.Options{Context: context}).Info().Context; got != want {
			t.Errorf("with a Context of %d the limit is %d, want %d", context, got, want)
		}
	}
}

// Qwen3-Reranker is scored by its logits, and has modules too.
func TestModulesWithoutPoolingLeaveALanguageModel(t *testing.T) {
	folder := withKeys(sentenceToy("qwen3"), "modules.json", `[{"type": "sentence_transformers.Transformer"}, {"type": "sentence_transformers.LogitScore"}]`)
	if task := openFS(t, folder, ".", llm.Options{}).Info().Task; task != llm.TaskGenerate {
		t.Errorf("its task is %q", task)
	}
}

func TestAResultThatIsNotFiniteIsAnError(t *testing.T) {
	damage := func(tensors []safetensors.Tensor) []safetensors.Tensor {
		last := &tensors[slices.IndexFunc(tensors, func(t safetensors.Tensor) bool { return strings.HasSuffix(t.Name, "1.output.LayerNorm.bias") })]
		last.Data = modeltest.Float32s(slices.Repeat([]float32{float32(math.NaN())}, tinymodel.Hidden)...)
		return tensors
	}
	m := openFS(t, withTensors(tinymodel.Embedder(), damage), ".", llm.Options{})
	_, err := m.Embed(t.Context(), []string{"a"}, llm.EmbedOptions{})
	wantError(t, err, "the vector of text 0 is not finite")
	_, err = openFS(t, withTensors(tinymodel.Reranker(), damage), ".", llm.Options{}).Rerank(t.Context(), "a", []string{"a"}, llm.RerankOptions{})
	if wantError(t, err, "the score of document 0 is not finite"); m.Health() != nil {
		t.Error(m.Health())
	}
}

func serveSentenceToy(t *testing.T, folder fstest.MapFS) *modeltest.Hub {
	files := map[string][]byte{"onnx/model.onnx": {1}, "pytorch_model.bin": {1}, "2_Dense/pytorch_model.bin": {1}, "vocab.txt": {1}}
	for name, file := range folder {
		files[name] = file.Data
	}
	return modeltest.ServeHub(t, files)
}

func TestSentenceToysFromTheHub(t *testing.T) {
	for _, entry := range must(os.ReadDir(sentenceToys)) {
		toy := entry.Name()
		h := serveSentenceToy(t, sentenceToy(toy))
		want := must(llm.Inspect(t.Context(), filepath.Join(sentenceToys, toy), llm.Options{}))
		want.Name = "org/repo"
		if got, err := llm.Inspect(t.Context(), "org/repo", llm.Options{}); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v (%v), want %+v", toy, got, err, want)
		}
		if toy != "embedding-gemma" {
			continue
		}
		for _, offline := range []string{"0", "1"} {
			t.Setenv("HF_HUB_OFFLINE", offline)
			readSentenceResults(t, filepath.Join(sentenceToys, toy, "expected.json")).check(t, openPath(t, "org/repo", llm.Options{}))
		}
		if sent := h.Sent("onnx/model.onnx") + h.Sent("pytorch_model.bin") + h.Sent("2_Dense/pytorch_model.bin") + h.Sent("vocab.txt"); sent > 0 {
			t.Errorf("%d needless files were fetched", sent)
		}
	}
}

func TestACacheWithoutSentenceFilesIsToppedUp(t *testing.T) {
	serveSentenceToy(t, sentenceToy("mpnet"))
	want := embedOne(t, openPath(t, "org/repo", llm.Options{}), "a", llm.EmbedOptions{})
	snapshot := must(filepath.Glob(filepath.Join(os.Getenv("HF_HUB_CACHE"), "models--*", "snapshots", "*")))[0]
	for _, name := range []string{"modules.json", "1_Pooling", "2_Dense", "sentence_bert_config.json", "config_sentence_transformers.json"} {
		if err := os.RemoveAll(filepath.Join(snapshot, name)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	_, err := llm.Open(t.Context(), "org/repo", llm.Options{Backend: "ref"})
	wantKind(t, err, llm.ErrInvalid, "no modules.json")
	t.Setenv("HF_HUB_OFFLINE", "0")
	if !slices.Equal(embedOne(t, openPath(t, "org/repo", llm.Options{}), "a", llm.EmbedOptions{}), want) {
		t.Error("the model is not the one that it was")
	}

	// With only some of the files, its vectors would be wrong.
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer refusing.Close()
	t.Setenv("HF_ENDPOINT", refusing.URL)
	openPath(t, "org/repo", llm.Options{})
	must(0, os.Remove(filepath.Join(snapshot, "config_sentence_transformers.json")))
	_, err = llm.Open(t.Context(), "org/repo", llm.Options{Backend: "ref"})
	wantKind(t, err, hub.ErrDenied)
}

func TestAnEncoderWithNoPoolingIsRefusedBeforeItsWeights(t *testing.T) {
	plain := withKeys(sentenceToy("bert"), "modules.json", "")
	h := serveSentenceToy(t, plain)
	_, err := llm.Open(t.Context(), "org/repo", llm.Options{Backend: "ref"})
	wantKind(t, err, llm.ErrInvalid, "generates no text", llm.DefaultEmbedder, "Options.Pooling")
	if sent := h.Sent("model.safetensors"); sent > len(plain["model.safetensors"].Data)/2 {
		t.Errorf("%d bytes of weights were fetched", sent)
	}
	if info := openPath(t, "org/repo", llm.Options{Pooling: "mean"}).Info(); info.Pooling != "mean" || info.Normalized {
		t.Errorf("with an option it is %+v", info)
	}
}

// sentenceSettings are the files that damage is done to, each after the name of its toy.
var sentenceSettings = []string{
	"mpnet/modules.json", "mpnet/1_Pooling/config.json", "mpnet/2_Dense/config.json", "mpnet/config_sentence_transformers.json",
	"mpnet/sentence_bert_config.json", "mpnet/config.json", "roberta-reranker/config.json", "bert/config.json",
}

// checkAnySettings fails if a file panics the loader, or gives a model whose device then fails.
func checkAnySettings(t *testing.T, which uint8, content []byte) {
	toy, file, _ := strings.Cut(sentenceSettings[int(which)%len(sentenceSettings)], "/")
	folder := sentenceToy(toy)
	folder[file] = &fstest.MapFile{Data: content}
	m, err := llm.OpenFS(t.Context(), folder, ".", llm.Options{Backend: "cpu", Threads: 1})
	if err != nil {
		return
	}
	defer func() { _ = m.Close() }()
	_, _ = m.Embed(t.Context(), []string{"", "a fox"}, llm.EmbedOptions{Truncate: true}) // a refusal is fine
	_, _ = m.Rerank(t.Context(), "a", []string{"", "a fox"}, llm.RerankOptions{Truncate: true})
	if err := m.Health(); err != nil {
		t.Fatalf("%s as %s: %v", file, content, err)
	}
}

func TestOddSentenceSettings(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	odd := []any{nil, 0, -1, 1, 3, 1e30, "", "mean", true, []any{}, map[string]any{}}
	for which, file := range sentenceSettings[1:] {
		for range 12 {
			var object map[string]any
			must(0, json.Unmarshal(must(os.ReadFile(filepath.Join(sentenceToys, file))), &object))
			object[slices.Sorted(maps.Keys(object))[random.IntN(len(object))]] = odd[random.IntN(len(odd))]
			checkAnySettings(t, uint8(which+1), tinymodel.JSON(object).Data)
		}
	}
}

func FuzzSentenceSettings(f *testing.F) {
	for which, file := range sentenceSettings {
		f.Add(uint8(which), must(os.ReadFile(filepath.Join(sentenceToys, file))))
	}
	f.Fuzz(checkAnySettings)
}

package llm_test

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/family"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/tools/toymodels"
)

// shareTolerance is the relative L2 error allowed between a group and one rank. ref differs only in the order of its sums,
// and in what that does to the rounding of the cache.
func shareTolerance(backend string) float64 {
	switch backend {
	case "ref":
		return 1e-3
	case "cpu":
		return 5e-3
	}
	return 3 * tolerance(backend)
}

// onRanks returns the options for so many ranks.
func onRanks(t *testing.T, backend string, ranks int) llm.Options {
	t.Helper()
	opt := llm.Options{Backend: backend, Threads: 1, Context: 64, MaxBatch: 2, CacheBytes: 16 << 20, NoFP8Products: true}
	if ranks > 1 {
		opt.Group = &llm.Group{GPUs: []int{0, 1, 2, 3, 4, 5, 6, 7}[:ranks]}
	}
	if backend == "cuda" {
		device, err := weft.Open(weft.Options{Backend: backend, GPU: ranks - 1})
		if err != nil {
			t.Skipf("there are not %d GPUs: %v", ranks, err)
		}
		must(0, device.Close())
	}
	return opt
}

// wantAsOneRank holds groups of 2 and 4 to one rank, in the logits of a prompt and in the steps that decode after it.
func wantAsOneRank(t *testing.T, files fs.FS, name, backend string, prompt []int32) {
	t.Helper()
	const decoded = 3
	one := openFS(t, files, name, onRanks(t, backend, 1))
	decode := llm.GenerateOptions{MaxTokens: decoded, IgnoreEOS: true, TopLogprobs: 3}
	wantAnswer := collect(t, one.GenerateTokens(t.Context(), prompt, decode)).Tokens
	want := logits(t, one, prompt, len(prompt)/2)
	for _, ranks := range []int{2, 4} {
		group := openFS(t, files, name, onRanks(t, backend, ranks))
		answer := collect(t, group.GenerateTokens(t.Context(), prompt, decode)).Tokens
		got := logits(t, group, prompt, len(prompt)/2)
		if worst := worstError(got, want); !(worst < shareTolerance(backend)) {
			t.Errorf("the logits of %d ranks differ from one's by %g", ranks, worst)
		}
		if !reflect.DeepEqual(got, logits(t, group, prompt, len(prompt)/2)) {
			t.Errorf("%d ranks gave other logits the second time", ranks)
		}
		for i, token := range wantAnswer {
			if !(math.Abs(answer[i].Logprob-token.Logprob) < 10*shareTolerance(backend)) {
				t.Errorf("%d ranks decode %+v at step %d, and one %+v", ranks, answer[i], i, token)
			}
			if answer[i].ID != token.ID { // a tie, after which the texts differ
				break
			}
		}
	}
}

// eachToy calls test with every toy that generates, grown if four ranks could not divide it.
func eachToy(t *testing.T, test func(t *testing.T, toy string, files fs.FS, name string)) {
	folders, ggufs := toymodels.Models()
	for _, path := range slices.Concat(folders, ggufs) {
		t.Run(path, func(t *testing.T) {
			toy, file, isGGUF := strings.Cut(path, "/")
			if isGGUF {
				test(t, toy, grownGGUF(toy), file)
			} else {
				test(t, toy, grownFolder(t, toy), ".")
			}
		})
	}
}

func TestEveryFamilyDivides(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		onRanks(t, backend, 4)
		var met []string
		eachToy(t, func(t *testing.T, toy string, files fs.FS, name string) {
			met = append(met, must(llm.Inspect(t.Context(), filepath.Join(toyCases, toy), llm.Options{})).Architecture)
			wantAsOneRank(t, files, name, backend, readExpectation(t, filepath.Join(toyCases, toy)).Tokens[:6])
		})
		for _, name := range family.Names() {
			if !slices.Contains(met, name) && !isEncoder(t, name) {
				t.Errorf("no model of the family %s was divided", name)
			}
		}
	})
}

func TestEveryWeightFormatDivides(t *testing.T) {
	for name, files := range modelsOfEveryFormat(t) {
		t.Run(name, func(t *testing.T) { wantAsOneRank(t, files(), ".", fastBackend(), []int32{5, 30, 17}) })
	}
}

// The first step of a long prompt wants no rows, so every rank must end it before the last layer's collectives.
func TestStepsThatWantNoRowsDivide(t *testing.T) {
	prompt := slices.Repeat([]int32{5, 30, 17, 8, 21}, 54)
	for _, toy := range []string{"qwen3", "gemma4-shared", "lfm2"} {
		lastRow := func(ranks int) [][]float32 {
			opt := onRanks(t, fastBackend(), ranks)
			opt.Context = len(prompt)
			return logits(t, openPath(t, filepath.Join(toyCases, toy), opt), prompt, len(prompt)-1)
		}
		if worst := worstError(lastRow(2), lastRow(1)); !(worst < shareTolerance(fastBackend())) {
			t.Errorf("%s: the logits of two ranks differ from one's by %g", toy, worst)
		}
	}
}

func TestPooledDecodersDivide(t *testing.T) {
	onEachBackend(t, func(t *testing.T, backend string) {
		for _, c := range []struct {
			path, pooling string
			ranks         int
		}{
			{filepath.Join(sentenceToys, "qwen3"), "", 2}, {filepath.Join(sentenceToys, "embedding-gemma"), "", 2},
			{filepath.Join(toyCases, "qwen3"), "last", 4}, {filepath.Join(toyCases, "gemma3"), "mean", 4},
		} {
			vectors := func(ranks int) [][]float32 {
				m := openPath(t, c.path, llm.Options{Backend: backend, Group: onRanks(t, backend, ranks).Group, Pooling: c.pooling})
				return must(m.EmbedTokens(t.Context(), [][]int32{{5, 6, 7, 8, 9}, {10, 11}}, llm.EmbedOptions{})).Vectors
			}
			if worst := worstError(vectors(c.ranks), vectors(1)); !(worst < shareTolerance(backend)) {
				t.Errorf("%s: the vectors of %d ranks differ from one's by %g", c.path, c.ranks, worst)
			}
		}
	})
}

// surveyedShare is one rank's view of a model.
type surveyedShare struct {
	files    *checkpoint.Checkpoint
	settings *family.Settings
	usage    *checkpoint.Usage
	needs    *nn.Needs
}

func surveyShare(t *testing.T, files fs.FS, name string, rank, ranks int) (s surveyedShare) {
	t.Helper()
	s.files = must(checkpoint.Open(files, name))
	t.Cleanup(func() { must(0, s.files.Close()) })
	s.settings = must(family.Read(s.files, ""))
	var err error
	if s.usage, s.needs, err = s.settings.Survey(t.Context(), s.files, checkpoint.Share{Rank: rank, Ranks: ranks}); err != nil {
		t.Fatal(err)
	}
	return s
}

// The leader lays out the cache for all, and describes the model from its own survey.
func TestRanksAgreeOnStateAndParameters(t *testing.T) {
	eachToy(t, func(t *testing.T, _ string, files fs.FS, name string) {
		whole, leader := surveyShare(t, files, name, 0, 1), surveyShare(t, files, name, 0, 4)
		for rank := range 4 {
			s := surveyShare(t, files, name, rank, 4)
			if !reflect.DeepEqual(s.needs.State, leader.needs.State) {
				t.Errorf("rank %d keeps %+v, and the leader %+v", rank, s.needs.State, leader.needs.State)
			}
			if s.usage.Parameters != whole.usage.Parameters || s.needs.Routed.Parameters != whole.needs.Routed.Parameters {
				t.Errorf("rank %d counts %d parameters, of %d", rank, s.usage.Parameters, whole.usage.Parameters)
			}
		}
	})
}

func TestARankHoldsOnlyItsShare(t *testing.T) {
	const ranks = 4
	models := modelsOfEveryFormat(t)
	for _, name := range []string{"mixtral Q4_K", "mixtral FP8", "phi3 AWQ"} {
		files := models[name]()
		whole := surveyShare(t, files, ".", 0, 1)
		for rank := range ranks {
			s, device := surveyShare(t, files, ".", rank, ranks), must(weft.Open(weft.Options{Backend: "ref"}))
			must(0, s.files.Load(t.Context(), device, false, s.usage, func(l *checkpoint.Loader) { s.settings.Build(l) }))
			loaded := must(device.Stats()).MemoryInUse
			must(0, device.Close())
			layers, even := s.usage.Bytes-s.usage.LookupBytes, (whole.usage.Bytes-whole.usage.LookupBytes)/ranks
			if layers > even*11/10 || (s.usage.LookupBytes > 0) != (rank == 0) || loaded > s.usage.Bytes*21/20 || loaded < s.usage.Bytes*19/20 {
				t.Errorf("%s: rank %d loads %d bytes, and counts %d and a table of %d; an even share is %d",
					name, rank, loaded, layers, s.usage.LookupBytes, even)
			}
			if s.needs.Routed.Bytes != whole.needs.Routed.Bytes/ranks {
				t.Errorf("%s: rank %d has %d bytes of experts, of %d", name, rank, s.needs.Routed.Bytes, whole.needs.Routed.Bytes)
			}
		}
	}
}

func TestAModelThatDoesNotDivideSaysWhatWould(t *testing.T) {
	smol := &sketch{sketchFamily: sketchFamilies[0], layers: 1, hidden: 4, inner: 16, kvHeads: 3, headsPerKV: 3, headDim: 2, vocab: 3}
	smol.addKeys()
	smol.addTensors()
	for _, c := range []struct {
		files fs.FS
		ranks int
		want  []string
	}{
		{smol.files(), 2, []string{"among 2 ranks", "9 attention heads", "work: 1, 3, 9)"}},
		{modelsOfEveryFormat(t)["mixtral Q4_K"](), 8, []string{"Q4_K blocks of tensor blk.0.attn_output.weight", "work: 1, 2, 4)"}},
		{os.DirFS(filepath.Join(toyCases, "gpt-oss-mxfp4")), 2, []string{"has 32 inputs", "MXFP4", "work: 1)"}},
	} {
		_, err := llm.OpenFS(t.Context(), c.files, ".", onRanks(t, "ref", c.ranks))
		if wantError(t, err, c.want...); !errors.Is(err, llm.ErrUnsupported) {
			t.Errorf("%v is not ErrUnsupported", err)
		}
	}
}

package llm

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/checkpoint"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/nn"
	"github.com/weft/weft/llm/internal/state"
)

const gb = 1 << 30

func halfPageBytes(kvHeads, headDim int) int64 { return int64(4 * weft.PageSize * kvHeads * headDim) }

// demandOf declares the buffers and caches of a decoder that has a window in all but every nth layer.
func demandOf(c config.Decoder, window, fullEvery int, weightBytes int64) demand {
	model := nn.Build(&checkpoint.Loader{}, &c, func(b *nn.Builder) nn.Network {
		b.Buffer("projections", (c.Heads+2*c.KVHeads)*c.HeadDim)
		b.CarriedBuffer("attended", c.Heads*c.HeadDim)
		b.Buffer("inner", c.FeedForward)
		for layer := range c.Layers {
			need := state.CacheNeed{Shape: state.Shape{KVHeads: c.KVHeads, HeadDim: c.HeadDim}}
			if config.AllButEvery(fullEvery)(layer) {
				need.Window = window
			}
			b.Cache(need)
		}
		return nil
	})
	return demand{needs: &model.Needs, cache: state.NewCosts(model.Needs.State, halfPageBytes), weightBytes: weightBytes, context: c.Context}
}

func TestWindowsStretchABudget(t *testing.T) {
	gemma12B := config.Decoder{Layers: 48, Hidden: 3840, FeedForward: 15360, Heads: 16, KVHeads: 8, HeadDim: 256, Vocab: 262208, Context: 131072}
	gpu := weft.Info{Backend: "cuda", TotalMemory: 80 * gb, FreeMemory: 80 * gb}
	cacheBytes := func(window int) float64 {
		l, err := chooseLimits(demandOf(gemma12B, window, 6, 8*gb), Options{Context: 131072, MaxBatch: 1}, gpu)
		if err != nil || l.Context != 131072 {
			t.Fatalf("got %+v and %v", l, err)
		}
		return float64(l.CacheBytes)
	}
	if share := cacheBytes(1024) / cacheBytes(0); share < 1.0/6 || share > 1.0/5 {
		t.Errorf("with windows, a full context takes %.3f of the memory", share)
	}
	l, err := chooseLimits(demandOf(gemma12B, 1024, 6, 8*gb), Options{CacheBytes: 6 * gb}, gpu)
	if withoutWindows := 16384; err != nil || l.Context < 5*withoutWindows {
		t.Errorf("6 GB hold a context of %d: %v", l.Context, err)
	}
}

func TestLimitsFitTheDevice(t *testing.T) {
	const weights = 5 * gb
	llama8B := demandOf(shape8B, 0, 1, weights)
	for _, c := range []struct {
		device         weft.Info
		opt            Options
		context, chunk int
	}{
		{deviceWith("cuda", 80*gb), Options{}, 131072, 4096},
		{deviceWith("cuda", 8*gb), Options{}, 5824, 4096},
		{deviceWith("cuda", 8*gb), Options{Context: 10000}, 10000, 4096},
		{deviceWith("cuda", 6*gb+gb/2), Options{}, 1024, 1024},
		{deviceWith("cuda", 80*gb), Options{CacheBytes: gb}, 8192, 4096},
		{deviceWith("cpu", 16*gb), Options{}, 44544, 256},
		{deviceWith("cpu", 0), Options{}, 131072, 256},
	} {
		l, err := chooseLimits(llama8B, c.opt, c.device)
		work := llama8B.needs.WorkBytes(l.StepSize())
		fits := c.device.FreeMemory == 0 || weights+work+l.CacheBytes < c.device.FreeMemory
		if err != nil || l.Context != c.context || l.Chunk != c.chunk || work > 1e9 || !fits {
			t.Errorf("%d GB of %s with %+v: got %+v and %v, with %d bytes to work in", c.device.FreeMemory/gb, c.device.Backend, c.opt, l, err, work)
		}
	}

	_, err := chooseLimits(llama8B, Options{}, deviceWith("cuda", 4*gb))
	if !errors.Is(err, weft.ErrOutOfMemory) || !strings.Contains(err.Error(), "5.4 GB for weights") || !strings.Contains(err.Error(), "4.3 GB free") {
		t.Errorf("a model too big for the device gave %v", err)
	}
}

func TestACPUGivesSparseMixturesLongerSteps(t *testing.T) {
	for _, c := range []struct {
		backend              string
		count, active, chunk int
	}{{"cpu", 128, 8, 512}, {"cpu", 32, 4, 256}, {"cuda", 128, 8, 4096}} {
		model := demandOf(shape8B, 0, 1, 5*gb)
		model.needs.Routed.ExpertSizes = nn.ExpertSizes{Count: c.count, Active: c.active, Width: 768}
		if l, err := chooseLimits(model, Options{}, deviceWith(c.backend, 80*gb)); err != nil || l.Chunk != c.chunk {
			t.Errorf("%+v: got a chunk of %d and %v", c, l.Chunk, err)
		}
	}
}

func toyNeeds(t *testing.T, name string) *nn.Needs {
	t.Helper()
	files, err := checkpoint.Open(os.DirFS("../tools/toymodels/testdata"), name)
	if err != nil {
		t.Fatal(err)
	}
	found, err := survey(t.Context(), files, checkpoint.Share{}, Options{})
	if err := errors.Join(err, files.Close()); err != nil {
		t.Fatal(err)
	}
	return found.whole.needs
}

func TestTheWorkingSpaceOfOpsIsCounted(t *testing.T) {
	step := nn.Size{Rows: 4096, Sequences: 1}
	for name, hasScratch := range map[string]bool{"llama3": false, "mixtral": true, "qwen3.5": true} {
		if got := toyNeeds(t, name).ScratchBytes(step); got > 0 != hasScratch {
			t.Errorf("%s has %d bytes of scratch", name, got)
		}
	}

	// The emulator has no reserve of its own for the scratch to fit in.
	needs := toyNeeds(t, "mixtral")
	model := demand{needs: needs, cache: state.NewCosts(needs.State, halfPageBytes), context: 64}
	opt, device := Options{CacheBytes: 1 << 20}, weft.Info{Emulated: true}
	l, err := chooseLimits(model, opt, device)
	if err != nil {
		t.Fatal(err)
	}
	device.TotalMemory, device.FreeMemory = gb, opt.CacheBytes+needs.WorkBytes(l.StepSize())
	if _, err := chooseLimits(model, opt, device); !errors.Is(err, weft.ErrOutOfMemory) {
		t.Errorf("with no room for the experts' scratch: %v", err)
	}
}

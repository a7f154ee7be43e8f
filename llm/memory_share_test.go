package llm

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/engine"
)

var (
	shape8B  = config.Decoder{Layers: 32, Hidden: 4096, FeedForward: 14336, Heads: 32, KVHeads: 8, HeadDim: 128, Vocab: 128256, Context: 131072}
	shape70B = config.Decoder{Layers: 80, Hidden: 8192, FeedForward: 28672, Heads: 64, KVHeads: 8, HeadDim: 128, Vocab: 128256, Context: 131072}
)

func TestAShareOfTheMemoryIsFilledAndLeavesRoomToWork(t *testing.T) {
	small, large := demandOf(shape8B, 0, 1, 5*gb), demandOf(shape70B, 0, 1, 40*gb)
	halfTaken := deviceWith("cuda", 80*gb)
	halfTaken.FreeMemory /= 2
	for _, c := range []struct {
		model                     demand
		device                    weft.Info
		opt                       Options
		batch, chunk, sharedChunk int
	}{
		{small, deviceWith("cuda", 80*gb), Options{MemoryShare: 0.9}, 1024, 4096, 2048},
		{small, deviceWith("cuda", 80*gb), Options{MemoryShare: 1}, 1024, 4096, 2048},
		{small, deviceWith("cuda", 80*gb), Options{MemoryShare: 0.9, MaxBatch: 16}, 16, 4096, 1024},
		{small, deviceWith("cuda", 24*gb), Options{MemoryShare: 0.95}, 384, 4096, 1024},
		{small, halfTaken, Options{MemoryShare: 0.9}, 896, 4096, 1792},
		{large, deviceWith("cuda", 80*gb), Options{MemoryShare: 0.95}, 384, 4096, 1024},
		{small, deviceWith("cpu", 64*gb), Options{MemoryShare: 0.5}, 32, 256, 96},
	} {
		l, err := chooseLimits(c.model, c.opt, c.device)
		if err != nil || l.Batch != c.batch || l.Chunk != c.chunk || l.SharedChunk != c.sharedChunk || l.Spare != (engine.Spare{}) {
			t.Errorf("%+v with %+v: got %+v and %v", c.device, c.opt, l, err)
		}
		taken := c.model.weightBytes + c.model.needs.WorkBytes(l.StepSize()) + l.CacheBytes + c.model.logitBytes(l.LogitRows)
		var usual, worst int64
		if c.device.Backend == "cuda" {
			const scratch, graphs = 700 << 20, 512 << 20
			usual, worst = 2*scratch+graphs, 4*scratch+graphs
		}
		share := int64(c.opt.MemoryShare * float64(c.device.TotalMemory))
		if taken+usual > share || taken+worst > c.device.FreeMemory || taken < min(share, c.device.FreeMemory)-5*gb {
			t.Errorf("%+v with %+v: it takes %s", c.device, c.opt, size(taken))
		}
	}
}

func TestOnlyDefaultsThatCouldBeLargerAreSpare(t *testing.T) {
	for _, c := range []struct {
		device weft.Info
		opt    Options
		want   engine.Spare
	}{
		{deviceWith("cuda", 80*gb), Options{}, engine.Spare{Cache: true, Batch: true}},
		{deviceWith("cuda", 80*gb), Options{MaxBatch: 64}, engine.Spare{Cache: true}},
		{deviceWith("cuda", 80*gb), Options{CacheBytes: gb}, engine.Spare{}},
		{deviceWith("cuda", 8*gb), Options{}, engine.Spare{}},
		{deviceWith("cpu", 80*gb), Options{}, engine.Spare{}},
	} {
		if l, err := chooseLimits(demandOf(shape8B, 0, 1, 5*gb), c.opt, c.device); err != nil || l.Spare != c.want {
			t.Errorf("%+v with %+v: got %+v and %v", c.device, c.opt, l.Spare, err)
		}
	}
}

func TestBadSharesAreRefused(t *testing.T) {
	for _, opt := range []Options{{MemoryShare: -0.1}, {MemoryShare: 90}, {MemoryShare: math.NaN()}, {MemoryShare: 0.9, CacheBytes: gb}} {
		if _, err := Open(t.Context(), "no such model", opt); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), "MemoryShare") {
			t.Errorf("%+v gave %v", opt, err)
		}
	}
	model := demandOf(shape8B, 0, 1, 5*gb)
	if _, err := chooseLimits(model, Options{MemoryShare: 0.5}, deviceWith("cpu", 0)); !errors.Is(err, ErrInvalid) {
		t.Errorf("a share of an unknown memory gave %v", err)
	}
	_, err := chooseLimits(model, Options{MemoryShare: 0.05}, deviceWith("cuda", 80*gb))
	if !errors.Is(err, weft.ErrOutOfMemory) || !strings.Contains(err.Error(), "MemoryShare of 0.05 gives it 4.3 GB") {
		t.Errorf("a share that is too small gave %v", err)
	}
}

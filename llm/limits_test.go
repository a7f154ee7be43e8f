package llm

import (
	"errors"
	"strings"
	"testing"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/config"
	"github.com/weft/weft/llm/internal/engine"
)

func TestLimitsFitTheDevice(t *testing.T) {
	const gb, weights, pageBytes = 1 << 30, 5 << 30, 8 << 20
	llama8B := &config.Config{Layers: 32, Hidden: 4096, FeedForward: 14336, Heads: 32, KVHeads: 8, HeadDim: 128, Vocab: 128256, Context: 131072}
	device := func(backend string, free int64) weft.Info {
		return weft.Info{Backend: backend, Name: "a device", TotalMemory: free, FreeMemory: free}
	}
	for _, c := range []struct {
		device         weft.Info
		opt            Options
		context, chunk int
	}{
		{device("cuda", 80*gb), Options{}, 131072, 4096},
		{device("cuda", 8*gb), Options{}, 5824, 4096},
		{device("cuda", 8*gb), Options{Context: 10000}, 10000, 4096},
		{device("cuda", 6*gb+gb/2), Options{}, 1024, 1024},
		{device("cuda", 80*gb), Options{CacheBytes: gb}, 8192, 4096},
		{device("cpu", 16*gb), Options{}, 44544, 256},
		{device("cpu", 0), Options{}, 131072, 256},
	} {
		l, err := chooseLimits(llama8B, c.opt, c.device, weights, pageBytes)
		work := engine.WorkBytes(llama8B, l)
		fits := c.device.FreeMemory == 0 || weights+work+int64(l.Pages)*pageBytes < c.device.FreeMemory
		if err != nil || l.Context != c.context || l.Chunk != c.chunk || work > 1e9 || !fits {
			t.Errorf("%d GB of %s with %+v: got %+v and %v, with %d bytes to work in", c.device.FreeMemory/gb, c.device.Backend, c.opt, l, err, work)
		}
	}

	_, err := chooseLimits(llama8B, Options{}, device("cuda", 4*gb), weights, pageBytes)
	if !errors.Is(err, weft.ErrOutOfMemory) || !strings.Contains(err.Error(), "5.4 GB for weights") || !strings.Contains(err.Error(), "4.3 GB free") {
		t.Errorf("a model too big for the device gave %v", err)
	}
}

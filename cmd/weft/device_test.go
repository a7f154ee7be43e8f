package main

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/weft/weft"
)

func TestUnusedGPUNote(t *testing.T) {
	fellBack := weft.Info{Fallback: "this program was built without CUDA; rebuild it with: a long command"}
	for _, c := range []struct {
		device weft.Info
		hasGPU bool
		want   string
	}{
		{fellBack, true, "GPU not used: this program was built without CUDA (see weft doctor)"},
		{fellBack, false, ""},
		{weft.Info{}, true, ""},
	} {
		if got := unusedGPUNote(c.device, func() bool { return c.hasGPU }); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
}

func TestRunMentionsAGPUOnlyWhereThereIsOne(t *testing.T) {
	status, _, log := invoke(t, "", "run", "-m", tinyFolder(t), "-backend", "auto", "-gpu", "9999", "-n", "1", "a")
	if mentioned := strings.Contains(log, "GPU"); status != 0 || mentioned != hasNVIDIAGPU() {
		t.Errorf("got %d and %q", status, log)
	}
}

func TestShowsNVIDIAGPU(t *testing.T) {
	pci := func(vendor, class string) fstest.MapFS {
		return fstest.MapFS{
			"sys/bus/pci/devices/0000:01:00.0/vendor": {Data: []byte(vendor + "\n")},
			"sys/bus/pci/devices/0000:01:00.0/class":  {Data: []byte(class + "\n")},
		}
	}
	for name, c := range map[string]struct {
		root fstest.MapFS
		want bool
	}{
		"a card":                   {fstest.MapFS{"dev/nvidia3": {}}, true},
		"a Jetson":                 {fstest.MapFS{"dev/nvgpu/igpu0/ctrl": {}}, true},
		"WSL":                      {fstest.MapFS{"usr/lib/wsl/lib/libcuda.so.1": {}}, true},
		"a card with no driver":    {pci("0x10de", "0x030200"), true},
		"a driver with no card":    {fstest.MapFS{"dev/nvidiactl": {}}, false},
		"another maker's card":     {pci("0x1002", "0x030000"), false},
		"an NVIDIA bridge, no GPU": {pci("0x10de", "0x060400"), false},
	} {
		if got := showsNVIDIAGPU(c.root); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

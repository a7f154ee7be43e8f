package main

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

func deviceText(m *llm.Model) string {
	d, info := m.Device(), m.Info()
	text := fmt.Sprintf("%s (%s)", d.Backend, d.Name)
	if info.UsesFP8Products {
		text = fmt.Sprintf("%s (%s, with FP8 products)", d.Backend, d.Name)
	}
	if info.Ranks > 1 {
		return fmt.Sprintf("%d ranks of %s", info.Ranks, text)
	}
	return text
}

// unusedGPUNote says in a line why a model runs on the CPU. It is empty unless there is a GPU to miss.
func unusedGPUNote(device weft.Info, hasGPU func() bool) string {
	if device.Fallback == "" || !hasGPU() {
		return ""
	}
	cause, _, _ := strings.Cut(device.Fallback, ";") // the remedy follows
	return "GPU not used: " + cause + " (see weft doctor)"
}

// hasNVIDIAGPU looks for a card without CUDA, which this program may have been built without.
func hasNVIDIAGPU() bool {
	if runtime.GOOS == "windows" {
		_, err := os.Stat(filepath.Join(os.Getenv("SystemRoot"), "System32", "nvcuda.dll"))
		return err == nil
	}
	return showsNVIDIAGPU(os.DirFS("/"))
}

// showsNVIDIAGPU looks for a card in a Linux file system.
func showsNVIDIAGPU(root fs.FS) bool {
	find := func(pattern string) []string {
		names, _ := fs.Glob(root, pattern) // only a malformed pattern fails
		return names
	}
	// The files of the usual driver, of a Jetson's, and of the one that Windows lends to WSL.
	if len(slices.Concat(find("dev/nvidia[0-9]*"), find("dev/nvgpu"), find("usr/lib/wsl/lib/libcuda.so*"))) > 0 {
		return true
	}
	// A card with no driver is still on the PCI bus.
	const nvidia, displayController = "0x10de", "0x03"
	return slices.ContainsFunc(find("sys/bus/pci/devices/*"), func(device string) bool {
		vendor, _ := fs.ReadFile(root, path.Join(device, "vendor"))
		class, _ := fs.ReadFile(root, path.Join(device, "class"))
		return strings.HasPrefix(string(vendor), nvidia) && strings.HasPrefix(string(class), displayController)
	})
}

package witness

import (
	"os"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/cpu"
)

// The switches that the CUDA library reads when a device is opened.
const (
	envPDL    = "WEFT_CUDA_PDL"
	envHopper = "WEFT_CUDA_HOPPER"
	envCuBLAS = "WEFT_CUDA_CUBLAS"
)

// Target is one way to open a device: a backend, and the switches that choose among its kernels.
type Target struct {
	Info    weft.Info
	Variant string // empty for the kernels that the device picks by itself

	options weft.Options
	env     map[string]string
}

// Targets returns the device as it opens by default, then each other set of kernels that it can
// run: every instruction set of a CPU, and on a real GPU the sm_80 paths without cuBLASLt.
func Targets(options weft.Options) ([]*Target, error) {
	first := &Target{options: options}
	if err := first.describe(); err != nil {
		return nil, err
	}
	first.options.Backend = first.Info.Backend
	targets := []*Target{first}
	if first.RealGPU() {
		targets = append(targets, first.variant("sm_80", map[string]string{envHopper: "0", envCuBLAS: "0"}))
	}
	if names := cpu.Implementations(); first.Info.Backend == "cpu" {
		for _, name := range names[:len(names)-1] {
			targets = append(targets, first.variant(name, nil))
		}
	}
	for _, target := range targets[1:] {
		if err := target.describe(); err != nil {
			return nil, err
		}
	}
	return targets, nil
}

func (t *Target) variant(name string, env map[string]string) *Target {
	return &Target{Info: t.Info, Variant: name, options: t.options, env: env}
}

func (t *Target) describe() error {
	dev, err := t.open()
	if err != nil {
		return err
	}
	if t.Info, err = dev.Info(); err != nil {
		_ = dev.Close() // the first error is the cause
		return err
	}
	return dev.Close()
}

// RealGPU reports whether the kernels run on a GPU, and not on the emulator or the CPU.
func (t *Target) RealGPU() bool { return t.Info.Backend == "cuda" && !t.Info.Emulated }

// mayUseCuBLAS reports whether a product of so many rows may go to cuBLASLt.
func (t *Target) mayUseCuBLAS(rows int) bool {
	return t.RealGPU() && rows > 64 && t.env[envCuBLAS] != "0" && os.Getenv(envCuBLAS) != "0"
}

func (t *Target) open() (dev *weft.Device, err error) {
	err = t.switched(func() error {
		dev, err = weft.Open(t.options)
		return err
	})
	return dev, err
}

// switched calls open with the target's switches set, and then puts back what they were.
func (t *Target) switched(open func() error) error {
	if t.Info.Backend == "cpu" && t.Variant != "" {
		restore, err := cpu.Use(t.Variant)
		if err != nil {
			return err
		}
		defer restore()
	}
	for name, value := range t.env {
		// Restoring cannot fail where setting did not.
		if old, was := os.LookupEnv(name); was {
			defer func() { _ = os.Setenv(name, old) }()
		} else {
			defer func() { _ = os.Unsetenv(name) }()
		}
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return open()
}

package witness

import (
	"cmp"
	"os"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/cpu"
	"github.com/weft/weft/internal/ref"
)

// The switches that the CUDA library reads when a device is opened.
const (
	envPDL         = "WEFT_CUDA_PDL"
	envHopper      = "WEFT_CUDA_HOPPER"
	envCuBLAS      = "WEFT_CUDA_CUBLAS"
	envSmallLimits = "WEFT_CUDA_SMALL_LIMITS"
	envProfile     = "WEFT_EMULATOR_PROFILE"
	envSMs         = "WEFT_EMULATOR_SMS"
	envSeed        = "WEFT_EMULATOR_SEED"
	envLastBlocks  = "WEFT_EMULATOR_LAST_BLOCKS"
)

// Target is one way to open a device: a backend, and the switches that choose among its kernels.
type Target struct {
	Info    weft.Info
	Variant string // empty for the kernels that the device picks by itself

	options weft.Options
	env     map[string]string
	idle    bool
	job     rankJob // zero, unless the process is a rank that another has started
}

// Targets returns the device as it opens by default, then each other set of kernels that it can
// run: every instruction set of a CPU, on a real GPU the sm_80 paths without cuBLASLt, and on the
// emulator an H100's paths.
func Targets(options weft.Options) ([]*Target, error) {
	first := &Target{options: options}
	if err := first.describe(); err != nil {
		return nil, err
	}
	first.options.Backend = first.Info.Backend
	targets := []*Target{first}
	if first.RealGPU() {
		targets = append(targets, first.sm80())
	}
	if first.Info.Emulated {
		targets = append(targets, first.variant("hopper", map[string]string{envProfile: "hopper"}))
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

// GPUTargets is what Targets gives on a real GPU. It opens nothing, and serves to list their cases.
func GPUTargets() []*Target {
	first := &Target{Info: weft.Info{Backend: "cuda"}}
	return []*Target{first, first.sm80()}
}

// IdleTarget returns a "ref" device whose ops do nothing. Every case must fail on it.
func IdleTarget() (*Target, error) {
	t := &Target{options: weft.Options{Backend: "ref"}, idle: true}
	return t, t.describe()
}

func (t *Target) sm80() *Target {
	return t.variant("sm_80", map[string]string{envHopper: "0", envCuBLAS: "0"})
}

func (t *Target) variant(name string, env map[string]string) *Target {
	return &Target{Info: t.Info, Variant: name, options: t.options, env: env, idle: t.idle, job: t.job}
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

func (t *Target) emulatesHopper() bool { return t.Info.Emulated && t.Info.ComputeCapability == 90 }

// isOff reports whether a switch of the CUDA library is set to 0.
func (t *Target) isOff(variable string) bool {
	return cmp.Or(t.env[variable], os.Getenv(variable)) == "0"
}

func (t *Target) hasWgmma() bool { return t.Info.ComputeCapability == 90 && !t.isOff(envHopper) }

// mayExpand reports whether a product of so many rows may have its weight expanded to bfloat16, for cuBLASLt or its stand-in.
func (t *Target) mayExpand(rows int) bool {
	return (t.RealGPU() || t.emulatesHopper()) && rows > 64 && !t.isOff(envCuBLAS) && !t.hasWgmma()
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
	if t.idle {
		ref.Idle.Store(true)
		defer ref.Idle.Store(false)
	}
	return withEnvironment(t.env, open)
}

func withEnvironment(env map[string]string, do func() error) error {
	for name, value := range env {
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
	return do()
}

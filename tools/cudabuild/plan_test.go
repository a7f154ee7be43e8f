package main

import (
	"errors"
	"path"
	"slices"
	"strings"
	"testing"
)

// machine describes a host by its files. The folders in env["PATH"] are separated by "|".
type machine struct {
	goos, goarch string
	env          map[string]string
	files        []string
}

const (
	msvc        = "C:/VS/VC/Tools/MSVC/14.44/bin/Hostx64/x64"
	windowsCUDA = "C:/Program Files/NVIDIA GPU Computing Toolkit/CUDA"
)

func (m machine) host() host {
	files := slices.Concat(m.files, []string{"/usr/bin/gcc", "/usr/bin/g++"})
	h := host{goos: m.goos, goarch: m.goarch, userCache: "/cache"}
	h.getenv = func(name string) string { return m.env[name] }
	h.exists = func(name string) bool { return slices.Contains(files, name) }
	h.glob = func(pattern string) (matches []string) {
		for _, name := range files {
			if root, ok := strings.CutSuffix(name, h.exe("/bin/nvcc")); ok && strings.HasPrefix(root, strings.TrimSuffix(pattern, "*")) {
				matches = append(matches, root)
			}
		}
		return matches
	}
	h.lookPath = func(program string) string {
		for folder := range strings.SplitSeq(m.env["PATH"]+"|/usr/bin", "|") {
			if found := h.firstIn(folder, h.exe(program)); found != "" {
				return found
			}
		}
		return ""
	}
	h.output = func(command ...string) (string, error) {
		if !h.exists(command[0]) && h.lookPath(command[0]) == "" {
			return "", errors.New("not found")
		}
		return map[string]string{
			"nvcc":       "Cuda compilation tools, release 13.0, V13.0.88\n",
			"nvidia-smi": "8.9\n8.9\n12.0\n",
			"vswhere":    strings.ReplaceAll(msvc, "/", `\`) + "\\cl.exe\r\n",
		}[strings.TrimSuffix(path.Base(command[0]), ".exe")], nil
	}
	return h
}

func under(root string, names ...string) (files []string) {
	for _, name := range names {
		files = append(files, root+"/"+name)
	}
	return files
}

func nvidiaLayout(root string) []string {
	return under(root, "bin/nvcc", "include/cuda_runtime_api.h", "lib64/libcudart_static.a")
}

func condaLayout(root, target string) []string {
	return append(under(root+"/targets/"+target, "include/cuda_runtime_api.h", "lib/libcudart_static.a"), root+"/bin/nvcc")
}

func windowsLayout(root string) []string {
	return under(root, "bin/nvcc.exe", "include/cuda_runtime_api.h", "lib/x64/cudart_static.lib")
}

var twoUnits = tree{"cuda/cuda_kernels.cu": nil, "cuda/runtime/pool.c": nil, "cuda/examples/demo.c": nil}

func TestHostPlans(t *testing.T) {
	type env = map[string]string
	for name, c := range map[string]struct {
		machine
		want []string // in the commands and link flags
	}{
		"WSL": {
			machine{"linux", "amd64", env{"PATH": "/mnt/c/CUDA/bin", "WEFT_CUDA_ARCH": "native"},
				slices.Concat(windowsLayout("/mnt/c/CUDA"), nvidiaLayout("/usr/local/cuda"), []string{"/usr/lib/wsl/lib/nvidia-smi"})},
			[]string{"/usr/local/cuda/bin/nvcc -ccbin g++", "code=sm_89 -gencode=arch=compute_120,code=sm_120 -I"},
		},
		"GPU server": {
			machine{"linux", "amd64", env{"PATH": "/apps/cuda/13/bin", "CXX": "ccache g++ -m64"},
				slices.Concat(nvidiaLayout("/apps/cuda/13"), nvidiaLayout("/usr/local/cuda"), []string{"/usr/bin/ccache"})},
			[]string{"/apps/cuda/13/bin/nvcc -ccbin g++ ", "/apps/cuda/13/lib64/libcudart_static.a -lstdc++"},
		},
		"cloud image": {
			machine{"linux", "amd64", nil,
				slices.Concat(nvidiaLayout("/usr/local/cuda"), nvidiaLayout("/usr/local/cuda-13.0"), nvidiaLayout("/usr/local/cuda-13.2"))},
			[]string{"/usr/local/cuda-13.0/bin/nvcc", "-U_GNU_SOURCE", "gcc -std=c11 -O2 -idirafter /usr/local/cuda-13.0/include"},
		},
		"cloud image without the pinned version": {
			machine{"linux", "amd64", nil, slices.Concat(nvidiaLayout("/usr/local/cuda-12.9"), nvidiaLayout("/usr/local/cuda-12.10"))},
			[]string{"/usr/local/cuda-12.10/bin/nvcc"},
		},
		"conda prefix": {
			machine{"linux", "amd64", env{"CONDA_PREFIX": "/envs/ml"}, condaLayout("/envs/ml", "x86_64-linux")},
			[]string{"/envs/ml/bin/nvcc", "/envs/ml/targets/x86_64-linux/include", "x86_64-linux/lib/libcudart_static.a"},
		},
		"conda prefix with no toolkit, on Arm": {
			machine{"linux", "arm64", env{"CONDA_PREFIX": "/envs/ml"}, condaLayout("/usr/local/cuda", "sbsa-linux")},
			[]string{"/usr/local/cuda/targets/sbsa-linux/lib/libcudart_static.a"},
		},
		"distribution package": {
			machine{"linux", "amd64", nil, under("/usr", "bin/nvcc", "include/cuda_runtime_api.h", "lib/x86_64-linux-gnu/libcudart_static.a")},
			[]string{"/usr/bin/nvcc", "/usr/lib/x86_64-linux-gnu/libcudart_static.a"},
		},
		"after setup": {
			machine{"linux", "amd64", env{"CUDA_HOME": "/old", "WEFT_CUDA_VERSION": "12.9"},
				slices.Concat(nvidiaLayout("/old"), condaLayout("/cache/weft/cuda-12.9", "x86_64-linux"))},
			[]string{"/cache/weft/cuda-12.9/bin/nvcc"},
		},
		"Windows": {
			machine{"windows", "amd64", env{"ProgramFiles": `C:\Program Files`, "ProgramFiles(x86)": `C:\x86`},
				append(windowsLayout(windowsCUDA+"/v13.0"), "C:/x86/Microsoft Visual Studio/Installer/vswhere.exe")},
			[]string{"v13.0/bin/nvcc.exe -ccbin " + msvc + " -DWEFT_BUILD_DLL", "/std:c11", "-cudart=static -L" + windowsCUDA},
		},
		"Windows developer prompt with conda": {
			machine{"windows", "amd64", env{"CONDA_PREFIX": `C:\envs\ml`, "PATH": msvc},
				append(windowsLayout("C:/envs/ml/Library"), msvc+"/cl.exe")},
			[]string{"C:/envs/ml/Library/bin/nvcc.exe -ccbin " + msvc},
		},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := gpuPlan(c.host(), twoUnits)
			if err != nil {
				t.Fatal(err)
			}
			if len(p.units) != 2 || p.dll != (c.goos == "windows") {
				t.Fatalf("the plan is %+v", p)
			}
			all := strings.Join(slices.Concat(p.units[0].command, p.units[1].command, p.linker, p.libs), " ")
			for _, want := range c.want {
				if !strings.Contains(all, want) {
					t.Errorf("no %q in %s", want, all)
				}
			}
		})
	}
}

func TestHostsThatCannotBuild(t *testing.T) {
	type env = map[string]string
	healthy := nvidiaLayout("/usr/local/cuda")
	for want, m := range map[string]machine{
		"make cuda-setup":                    {"linux", "amd64", nil, nil},
		"has nvcc but no libcudart_static.a": {"linux", "amd64", nil, healthy[:2]},
		"WEFT_CUDA_HOME: /typo has no":       {"linux", "amd64", env{"WEFT_CUDA_HOME": "/typo"}, healthy},
		"native needs a GPU":                 {"linux", "amd64", env{"WEFT_CUDA_ARCH": "native"}, healthy},
		`"h100" is no target`:                {"linux", "amd64", env{"WEFT_CUDA_ARCH": "h100"}, healthy},
		"sm_75 is too old":                   {"linux", "amd64", env{"WEFT_CUDA_ARCH": "sm_75"}, healthy},
		"make cuda-emulate":                  {"darwin", "arm64", nil, nil},
		"Visual Studio":                      {"windows", "amd64", env{"CUDA_PATH": `C:\cuda`}, windowsLayout("C:/cuda")},
	} {
		if _, err := gpuPlan(m.host(), twoUnits); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTargets(t *testing.T) {
	for list, want := range map[string][]target{
		"":                   {"sm_80", "sm_86", "sm_89", "sm_90a", "sm_100", "sm_120", "compute_80"},
		"90":                 {"sm_90a"},
		"8.0;10.0 sm_80":     {"sm_80", "sm_100"},
		"sm_90a, compute_80": {"sm_90a", "compute_80"},
	} {
		got, err := chooseTargets(machine{env: map[string]string{"WEFT_CUDA_ARCH": list}}.host())
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q gives %v, %v", list, got, err)
		}
	}
	for code, arch := range map[target]string{"sm_90a": "compute_90a", "sm_86": "compute_80", "compute_86": "compute_86"} {
		if got := code.gencode(); got != "-gencode=arch="+arch+",code="+string(code) {
			t.Error(got)
		}
	}
}

func TestSetupFollowsThePin(t *testing.T) {
	pin := strings.TrimSpace(pinnedVersion)
	for override, want := range map[string]string{
		"":     "cuda-version=" + release(pin) + " cuda-nvcc-tools=" + pin,
		"12.9": "cuda-version=12.9 cuda-nvcc-tools=12.9 ",
	} {
		m := machine{env: map[string]string{"WEFT_CUDA_VERSION": override}, files: []string{"/usr/bin/conda"}}
		if command, err := setupCommand(m.host(), "/prefix"); err != nil || !strings.Contains(strings.Join(command, " "), want) {
			t.Errorf("got %q, %v; want %q", command, err, want)
		}
	}
	for verb, files := range map[string][]string{"create": nil, "install": condaLayout("/prefix", "x86_64-linux")} {
		command, err := setupCommand(machine{files: append(files, "/usr/bin/conda")}.host(), "/prefix")
		if err != nil || command[1] != verb || !slices.Contains(command, "cuda-nvdisasm") {
			t.Errorf("got %q, %v; want it to %s a prefix with nvdisasm", command, err, verb)
		}
	}
	if _, err := setupCommand(machine{}.host(), "/prefix"); err == nil || !strings.Contains(err.Error(), "micromamba") {
		t.Errorf("with no installer: %v", err)
	}
}

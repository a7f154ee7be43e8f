package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/cuda"
	"github.com/weft/weft/tools/internal/testtree"
)

// needToolkit guards the tests that run the real nvcc. They build into a cache of their own.
func needToolkit(t *testing.T) {
	if os.Getenv("WEFT_TEST_TOOLKIT") == "" {
		t.Skip("needs the CUDA toolkit, and fetches packages with apt: set WEFT_TEST_TOOLKIT=1")
	}
	t.Setenv("WEFT_TEST_TOOLS", "1")
	t.Setenv("WEFT_CUDA_HOME", must(findToolkit(localHost()))(t).root)
	t.Setenv("WEFT_CACHE", t.TempDir())
}

// hintedCopy is the least that ptxas 13.0 gets wrong: part of the address in shared memory is the same for a whole warp.
const hintedCopy = `#include <stdint.h>
__global__ void planted(const char *from, uint32_t base, int count) {
    uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(base + (threadIdx.x ^ 5)),
                 "l"(from + threadIdx.x * 16), "r"(threadIdx.x < count ? 16 : 0), "l"(policy) : "memory");
}
`

func TestToolkitMiscompileIsFound(t *testing.T) {
	needToolkit(t)
	h, src := localHost(), tree{"cuda/planted.cu": []byte(hintedCopy)}
	t.Setenv("WEFT_CUDA_ARCH", "compute_80")
	p := must(gpuPlan(h, src))(t)
	for range 2 { // the second verdict comes from the cache
		wantError(t, verify(h, must(build(h, p, src, ""))(t), io.Discard), "for sm_120, from the compute_80 PTX; give it no cache policy there:\n  planted: LDGSTS")
	}

	command := p.units[0].command
	command[slices.Index(command, target("compute_80").gencode())] = "-gencode=arch=compute_80,code=sm_120"
	p.targets = []target{"sm_120"}
	_, err := verifyCopies(h, must(build(h, p, src, ""))(t))
	wantError(t, err, "for sm_120; give")
}

// The newest glibc, and the newest g++ that nvcc 13.0 accepts, with what they need to run.
var sidPackages = strings.Fields(`libc6 libc6-dev linux-libc-dev libgcc-s1 libgcc-15-dev libstdc++6 libstdc++-15-dev
	cpp-15-x86-64-linux-gnu gcc-15-x86-64-linux-gnu g++-15-x86-64-linux-gnu libgmp10 libisl23 libmpc3 libmpfr6 libzstd1 zlib1g`)

// unpackSid unpacks those packages of Debian sid in a temporary folder. It installs nothing, and leaves apt's state alone.
func unpackSid(t *testing.T) (root string) {
	testtree.Need(t, "apt-get", "dpkg-deb")
	dir := t.TempDir()
	testtree.Write(t, dir, map[string]string{
		"sources.list": "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian sid main\n",
		"status":       "", "lists/partial/.keep": "",
		"apt.conf": strings.ReplaceAll(`Dir::Etc::SourceList "DIR/sources.list"; Dir::Etc::SourceParts "/dev/null";
Dir::State::Lists "DIR/lists"; Dir::State::Status "DIR/status"; Dir::Cache "DIR";
Acquire::Languages "none"; Acquire::Retries "3"; APT::Update::Error-Mode "any";
#clear Acquire::IndexTargets::deb::DEP-11;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
`, "DIR", dir),
	})
	apt := []string{"apt-get", "--quiet", "--config-file", filepath.Join(dir, "apt.conf")}
	must(runIn(dir, with(apt, "update")))(t)
	must(runIn(dir, with(with(apt, "download"), sidPackages...)))(t)
	root = filepath.Join(dir, "root")
	for _, deb := range must(filepath.Glob(filepath.Join(dir, "*.deb")))(t) {
		must(runIn(dir, []string{"dpkg-deb", "--extract", deb, root}))(t)
	}
	for _, name := range []string{"lib", "lib64"} {
		if err := os.Symlink("usr/"+name, filepath.Join(root, name)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// useSid points CC and CXX at sid's compilers, and returns the command that starts a program with sid's libraries.
func useSid(t *testing.T) (loader []string) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the packages are for Linux on x86-64")
	}
	root := unpackSid(t)
	libraries := filepath.Join(root, "usr/lib/x86_64-linux-gnu")
	loader = []string{filepath.Join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries}
	binutils := filepath.Dir(must(exec.LookPath("as"))(t))
	for variable, name := range map[string]string{"CC": "gcc", "CXX": "g++"} {
		script := fmt.Sprintf("#!/bin/sh\nexec %s %s/usr/bin/x86_64-linux-gnu-%s-15 --sysroot=%[2]s -B%[4]s -fno-use-linker-plugin -wrapper %[5]s \"$@\"\n",
			strings.Join(loader, " "), root, name, binutils, strings.Join(loader, ","))
		program := filepath.Join(root, "wrappers", name)
		if err := writeFile(program, []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
		t.Setenv(variable, program)
	}
	return loader
}

func TestToolkitBuildsOnCurrentLinux(t *testing.T) {
	needToolkit(t)
	loader := useSid(t)
	h, src := localHost(), must(readTree(cuda.Sources()))(t)

	t.Run("nvcc", func(t *testing.T) {
		// The system's headers reach nvcc's front end and the host's code. Generating device code would only take minutes.
		t.Setenv("WEFT_CUDA_ARCH", "compute_80")
		t.Setenv("NVCC_APPEND_FLAGS", "--fdevice-syntax-only")
		lib := must(build(h, must(gpuPlan(h, src))(t), src, "the-hash"))(t)
		dir := testtree.Write(t, t.TempDir(), map[string]string{
			"cuda_backend.h": string(lib.header),
			"main.c":         "#include <stdio.h>\n#include \"cuda_backend.h\"\nint main(void) { puts(weft_source_hash()); }\n",
		})
		must(runIn(dir, slices.Concat([]string{os.Getenv("CC"), "main.c", "-o", "main"}, lib.objects, lib.plan.libs)))(t)
		if got := must(runIn(dir, with(loader, "./main")))(t); got != "the-hash\n" {
			t.Errorf("the program prints %q", got)
		}
	})

	t.Run("emulator", func(t *testing.T) {
		dir := t.TempDir()
		if err := src.write(dir); err != nil {
			t.Fatal(err)
		}
		for _, u := range must(emulatorPlan(h, src))(t).units {
			if _, err := runIn(dir, with(u.command, "-fsyntax-only", "-D"+hashMacro+`="the-hash"`, u.source)); err != nil {
				t.Error(err)
			}
		}
	})
}

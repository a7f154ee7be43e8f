package main

import "strings"

var (
	// A report of a kernel's mistake follows the frame pointers and looks them up in the line tables, whose fifth
	// version addr2line 2.40 misreads.
	emulatorFlags = []string{
		"-DWEFT_EMULATOR", "-Icuda/emulator/include", "-fno-strict-aliasing", "-gdwarf-4", "-g1",
		"-fno-omit-frame-pointer",
	}
	// The sanitizers only insert calls, which cuda/emulator/hooks.h routes to the emulator. The other flags keep each
	// access where the source has it, and the C library's checked copies from bypassing the hooks.
	kernelFlags = []string{
		"-x", "c++", "-std=c++17", "-O1", "-fno-exceptions", "-fno-math-errno", "-Wno-unknown-pragmas",
		"-fsanitize=thread,alignment,bounds,integer-divide-by-zero,shift-exponent",
		"-fno-optimize-sibling-calls", "-fno-delete-null-pointer-checks", "-U_FORTIFY_SOURCE",
		"-fwrapv", // or the compiler may hide an offset that overflows, by working it out in 64 bits
	}
	gccKernelFlags = []string{
		"--param=tsan-instrument-func-entry-exit=0",
		"-fsanitize=bounds-strict", // or an array that ends a struct goes unchecked
	}
	clangKernelFlags = []string{
		"-mllvm", "-tsan-instrument-func-entry-exit=0", "-mllvm", "-tsan-instrument-read-before-write",
		"-fno-addrsig", // or the sanitizers' own names stay in the library as undefined symbols
	}
)

// emulatorPlan builds the same sources with the host compilers, against cuda/emulator in place of the toolkit.
func emulatorPlan(h host, src tree) (*plan, error) {
	cc, cxx, versions, err := h.compilers()
	if err != nil {
		return nil, err
	}
	cxxVersion, err := h.output(with(cxx, "--version")...)
	if err != nil {
		return nil, err
	}
	dialect := gccKernelFlags
	if strings.Contains(cxxVersion, "clang") {
		dialect = clangKernelFlags
	}
	p := &plan{label: "the emulator", compilers: versions, linker: cxx, libs: []string{"-lstdc++", "-lm", "-ldl", "-lpthread"}}
	flags := with(with(commonFlags, hostFlags...), emulatorFlags...)
	cc = with(with(cc, flags...), "-std=c11")
	p.add(src.match("cuda/*.cu"), with(with(with(cxx, flags...), kernelFlags...), dialect...))
	p.add(src.match("cuda/runtime/*.c"), with(cc, "-O2"))
	p.add(src.match("cuda/emulator/*.c"), with(cc, "-O3"))
	return p, nil
}

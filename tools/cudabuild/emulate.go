package main

// emulatorPlan builds the same sources with the host compilers, against cuda/emulator in place of the toolkit.
func emulatorPlan(h host, src tree) (*plan, error) {
	cc, cxx, versions, err := h.compilers()
	if err != nil {
		return nil, err
	}
	p := &plan{label: "the emulator", compilers: versions, linker: cxx, libs: []string{"-lstdc++", "-lm", "-ldl", "-lpthread"}}
	flags := with(with(commonFlags, hostFlags...), "-O2", "-DWEFT_EMULATOR", "-Icuda/emulator/include")
	cc, cxx = with(with(cc, flags...), "-std=c11"), with(with(cxx, flags...), "-std=c++17")
	p.add(src.match("cuda/*.cu"), with(cxx, "-x", "c++"))
	p.add(src.match("cuda/emulator/*.cpp"), cxx)
	p.add(src.match("cuda/runtime/*.c"), cc)
	p.add(src.match("cuda/emulator/*.c"), cc)
	return p, nil
}

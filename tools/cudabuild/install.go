package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
)

// abiVersion is in the shared library's name. The header only grows (tools/apicheck sees to that), so it stays.
const abiVersion = "1"

// install lays the library out under prefix for C programs. DESTDIR stages it elsewhere, as packagers expect.
func install(lib *library, prefix string) error {
	prefix, err := filepath.Abs(prefix)
	if err != nil {
		return err
	}
	root := os.Getenv("DESTDIR") + prefix
	if err := writeFile(filepath.Join(root, "include/weft/cuda_backend.h"), lib.header, 0o644); err != nil {
		return err
	}
	if err := writeFile(filepath.Join(root, "lib/pkgconfig/weft.pc"), pkgConfig(lib, prefix), 0o644); err != nil {
		return err
	}
	installLibraries := installUnix
	if lib.plan.dll {
		installLibraries = installDLL
	}
	if err := installLibraries(lib, root); err != nil {
		return err
	}
	log.Printf("installed in %s", root)
	return nil
}

func installDLL(lib *library, root string) error {
	if err := copyFile(filepath.Join(root, "bin", dllName), lib.path); err != nil {
		return err
	}
	return copyFile(filepath.Join(root, "lib/weft.lib"), strings.TrimSuffix(lib.path, ".dll")+".lib")
}

func installUnix(lib *library, root string) error {
	dir := filepath.Join(root, "lib")
	if err := copyFile(filepath.Join(dir, archiveName), lib.path); err != nil {
		return err
	}
	_, err := linkShared(lib, dir)
	return err
}

// linkShared puts the shared library and its symbolic link in dir, and returns the library's path.
func linkShared(lib *library, dir string) (string, error) {
	if lib.plan.dll {
		return "", errors.New("on Windows the library is a DLL: use install")
	}
	// The library's own cudart stays hidden, so that it cannot clash with a program's.
	link, shared := "libweft.so", "libweft.so."+abiVersion
	flags := []string{"-Wl,-soname," + shared, "-Wl,--exclude-libs,ALL", "-Wl,-z,defs"}
	if lib.goos == "darwin" {
		link, shared = "libweft.dylib", "libweft."+abiVersion+".dylib"
		flags = []string{"-Wl,-install_name,@rpath/" + shared}
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	command := with(with(lib.plan.linker, "-shared", "-o", shared), flags...)
	if _, err := runIn(dir, with(with(command, lib.objects...), lib.plan.libs...)); err != nil {
		return "", err
	}
	if err := os.Remove(filepath.Join(dir, link)); err != nil && !os.IsNotExist(err) {
		return "", err
	}
	return filepath.Join(dir, shared), os.Symlink(shared, filepath.Join(dir, link))
}

func copyFile(to, from string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return writeFile(to, data, 0o644)
}

func pkgConfig(lib *library, prefix string) []byte {
	escape := func(word string) string { return strings.ReplaceAll(filepath.ToSlash(word), " ", `\ `) }
	private := ""
	for _, flag := range lib.plan.libs {
		private += " " + escape(flag)
	}
	return fmt.Appendf(nil, `prefix=%s
includedir=${prefix}/include
libdir=${prefix}/lib

Name: weft
Description: Kernels for language models, built for %s
Version: %s
Cflags: -I${includedir}/weft
Libs: -L${libdir} -lweft
Libs.private:%s
`, escape(prefix), lib.plan.label, abiVersion, private)
}

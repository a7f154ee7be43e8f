package cluster

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"

	"github.com/weft/weft"
)

// Build identifies the Weft in a program. Ranks may be different programs, such as a service and weft worker.
type Build struct {
	Version string // of the module; empty if it was built from a folder with no version, or with changes
	Kernels string // the hash of the CUDA sources, on a GPU

	// Without a version, two builds of one program are told apart by their files.
	Program, File string
}

// ThisBuild returns the build of this program, given its device.
func ThisBuild(device weft.Info) Build {
	build := thisProgram()
	build.Kernels = device.SourceHash
	return build
}

var thisProgram = sync.OnceValue(func() (build Build) {
	if info, ok := debug.ReadBuildInfo(); ok {
		build.Program, build.Version = info.Path, moduleVersion(info)
	}
	build.File = hashOfExecutable()
	return build
})

func moduleVersion(info *debug.BuildInfo) string {
	path := reflect.TypeFor[weft.Device]().PkgPath()
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path != path {
			continue
		}
		if module.Replace != nil {
			module = module.Replace
		}
		if module.Version != "(devel)" && !strings.HasSuffix(module.Version, "+dirty") {
			return module.Version
		}
	}
	return ""
}

// hashOfExecutable returns "" for a program that may not read itself.
func hashOfExecutable() string {
	name, err := os.Executable()
	if err != nil {
		return ""
	}
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }() // it was only read
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// differsFrom says how a worker's build is not the leader's, or returns "".
func (b Build) differsFrom(leader Build) string {
	bothHaveVersions := b.Version != "" && leader.Version != ""
	switch {
	case bothHaveVersions && b.Version != leader.Version:
		return fmt.Sprintf("it is %.80s and the leader is %s", b.Version, leader.Version)
	case b.Kernels != leader.Kernels:
		return fmt.Sprintf("its kernels are %.12s and the leader's are %.12s", b.Kernels, leader.Kernels)
	case !bothHaveVersions && b.Program == leader.Program && b.File != leader.File:
		return "its program is not the same file as the leader's, and one of the two has no version to go by"
	}
	return ""
}

package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
)

func version(_ context.Context, c *console, args []string) error {
	if err := c.parseFlagsOnly(c.flags("version", ""), args); err != nil {
		return err
	}
	return c.print(versionText() + "\n")
}

func versionText() string {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = &debug.BuildInfo{}
	}
	return describeBuild(build)
}

// describeBuild gives the version that Go stamps on a program: the module's release, or one made from the commit.
func describeBuild(build *debug.BuildInfo) string {
	release, backends := build.Main.Version, "cpu"
	if release == "" {
		release = "(devel)"
	}
	for _, setting := range build.Settings {
		if setting.Key == "-tags" && slices.Contains(strings.Split(setting.Value, ","), "cuda") {
			backends = "cpu and cuda"
		}
	}
	return fmt.Sprintf("weft %s, built by %s for %s/%s with %s", release, runtime.Version(), runtime.GOOS, runtime.GOARCH, backends)
}

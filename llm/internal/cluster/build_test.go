package cluster

import (
	"runtime/debug"
	"strings"
	"testing"
)

func TestBuildsThatDifferAreRefused(t *testing.T) {
	released := Build{Version: "v1.2.0", Kernels: "abc", Program: "weft", File: "1"}
	changed := Build{Kernels: "abc", Program: "weft", File: "2"}
	for _, c := range []struct {
		worker, leader Build
		want           string
	}{
		{released, released, ""},
		{changed, changed, ""},
		{Build{Version: "v1.2.0", Kernels: "abc", Program: "weft", File: "for arm64"}, released, ""},
		{Build{Kernels: "abc", Program: "service", File: "3"}, released, ""},
		{Build{Version: "v1.3.0", Kernels: "abc"}, released, "it is v1.3.0 and the leader is v1.2.0"},
		{Build{Version: "v1.2.0", Kernels: "def"}, released, "its kernels are def"},
		{changed, released, "not the same file"},
	} {
		l := &Leader{self: Hello{Ranks: 2, Build: c.leader}}
		err := l.judge(Hello{Rank: 1, Ranks: 2, Build: c.worker})
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v to %+v: got %v; want %q", c.worker, c.leader, err, c.want)
		}
	}
}

func TestTheVersionIsThatOfWeft(t *testing.T) {
	const path = "github.com/weft/weft"
	service := debug.Module{Path: "example.com/service", Version: "v9.0.0"}
	for _, c := range []struct {
		info debug.BuildInfo
		want string
	}{
		{debug.BuildInfo{Main: debug.Module{Path: path, Version: "v1.0.0"}}, "v1.0.0"},
		{debug.BuildInfo{Main: debug.Module{Path: path, Version: "v1.0.0+dirty"}}, ""},
		{debug.BuildInfo{Main: debug.Module{Path: path, Version: "(devel)"}}, ""},
		{debug.BuildInfo{Main: service, Deps: []*debug.Module{{Path: path, Version: "v1.1.0"}}}, "v1.1.0"},
		{debug.BuildInfo{Main: service, Deps: []*debug.Module{{Path: path, Version: "v1.1.0", Replace: &debug.Module{Version: "(devel)"}}}}, ""},
	} {
		if got := moduleVersion(&c.info); got != c.want {
			t.Errorf("%+v: got %q; want %q", c.info, got, c.want)
		}
	}
}

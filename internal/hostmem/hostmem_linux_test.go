package hostmem

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"
)

const (
	machineTotal, machineFree = 10000, 8000

	unlimitedV1 = "9223372036854771712\n"
	mountV2     = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	mountsV1    = "37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n" +
		"40 36 0:36 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
)

// files maps a path to its text.
type files map[string]string

func (f files) fs() fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range f {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func limited(memberships, mounts string, f files) (total, free int64) {
	f["proc/self/cgroup"], f["proc/self/mountinfo"] = memberships, mounts
	return withinCgroups(f.fs(), machineTotal, machineFree)
}

func TestCgroupLimits(t *testing.T) {
	for _, c := range []struct {
		name, memberships, mounts string
		files                     files
		total, free               int64
	}{
		{"no groups", "", "", files{}, machineTotal, machineFree},
		{"v2 with no limit", "0::/a\n", mountV2, files{
			"sys/fs/cgroup/a/memory.max": "max\n", "sys/fs/cgroup/a/memory.current": "9000\n",
		}, machineTotal, machineFree},
		{"v2 container with a namespace", "0::/\n", mountV2, files{
			"sys/fs/cgroup/memory.max": "2000\n", "sys/fs/cgroup/memory.current": "300\n",
		}, 2000, 1700},
		{"v2 page cache is free, shared memory is not", "0::/a\n", mountV2, files{
			"sys/fs/cgroup/a/memory.max": "2000\n", "sys/fs/cgroup/a/memory.current": "2000\n",
			"sys/fs/cgroup/a/memory.stat": "anon 100\nfile 1850\nshmem 250\ninactive_file 700\nactive_file 900\nslab_reclaimable 50\n",
		}, 2000, 1650},
		{"v2 ancestor that a sibling has nearly filled", "0::/a.slice/b:c/d\n", mountV2, files{
			"sys/fs/cgroup/a.slice/memory.max": "3000\n", "sys/fs/cgroup/a.slice/memory.current": "2900\n",
			"sys/fs/cgroup/a.slice/b:c/d/memory.max": "1000\n", "sys/fs/cgroup/a.slice/b:c/d/memory.current": "10\n",
			"sys/fs/cgroup/a.slice/other/memory.max": "5\n",
		}, 1000, 100},
		{"v2 above memory.high", "0::/a\n", mountV2, files{
			"sys/fs/cgroup/a/memory.max": "2000\n", "sys/fs/cgroup/a/memory.high": "1500\n", "sys/fs/cgroup/a/memory.current": "1600\n",
		}, 1500, 0},
		{"v2 limit above the machine's memory", "0::/a\n", mountV2, files{
			"sys/fs/cgroup/a/memory.max": "50000\n",
		}, machineTotal, machineFree},
		{"v2 container with no namespace", "0::/docker/x/job\n", "1 0 0:1 /docker/x /sys/fs/cgroup ro - cgroup2 cgroup rw\n", files{
			"sys/fs/cgroup/memory.max": "2000\n", "sys/fs/cgroup/job/memory.max": "900\n",
		}, 900, 900},
		{"v2 mounted elsewhere, with escapes", "0::/a\\x2db/c\n", `1 0 0:1 /a\134x2db /my\040groups rw - cgroup2 none rw`, files{
			"my groups/c/memory.max": "700\n",
		}, 700, 700},
		{"v2 beside the mount of another group", "0::/ab\n", mountV2 + "1 0 0:1 /a /mnt rw - cgroup2 none rw\n", files{
			"mnt/memory.max": "5\n", "sys/fs/cgroup/ab/memory.max": "700\n",
		}, 700, 700},
		{"v2 outside its namespace", "0::/../b\n", mountV2, files{"sys/fs/cgroup/memory.max": "5\n"}, machineTotal, machineFree},
		{"v2 with no list of mounts", "0::/a\n", "", files{"sys/fs/cgroup/a/memory.max": "700\n"}, 700, 700},
		{"v1 with no limit", "4:memory:/\n", mountsV1, files{
			"sys/fs/cgroup/memory/memory.limit_in_bytes": unlimitedV1, "sys/fs/cgroup/memory/memory.usage_in_bytes": "9000\n",
		}, machineTotal, machineFree},
		{"v1 ancestor with page cache", "5:cpu:/other\n4:memory:/slurm/job/step\n", mountsV1, files{
			"sys/fs/cgroup/memory/slurm/job/step/memory.limit_in_bytes": unlimitedV1,
			"sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes":      "2000\n",
			"sys/fs/cgroup/memory/slurm/job/memory.usage_in_bytes":      "1900\n",
			"sys/fs/cgroup/memory/slurm/job/memory.stat":                "active_file 1\ntotal_inactive_file 1000\ntotal_active_file 500\n",
			"sys/fs/cgroup/memory/other/memory.limit_in_bytes":          "5\n",
		}, 2000, 1600},
		{"v1 container whose pod has the limit", "4:memory:/pod/x\n", "1 0 0:1 /pod/x /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n", files{
			"sys/fs/cgroup/memory/memory.limit_in_bytes": unlimitedV1, "sys/fs/cgroup/memory/memory.usage_in_bytes": "100\n",
			"sys/fs/cgroup/memory/memory.stat": "hierarchical_memory_limit 2000\n",
		}, 2000, 1900},
		{"v1 controllers mounted together", "2:cpu,memory:/a\n", "1 0 0:1 / /cgroup rw - cgroup none rw,cpu,memory\n", files{
			"cgroup/a/memory.limit_in_bytes": "700\n",
		}, 700, 700},
		{"hybrid, memory in v1", "4:memory:/a\n0::/b\n", mountsV1 + "1 0 0:1 / /sys/fs/cgroup/unified rw - cgroup2 none rw\n", files{
			"sys/fs/cgroup/memory/a/memory.limit_in_bytes": "700\n",
		}, 700, 700},
		{"hybrid, memory in v2", "1:name=systemd:/a\n0::/b\n", "1 0 0:1 / /sys/fs/cgroup/unified rw - cgroup2 none rw\n", files{
			"sys/fs/cgroup/unified/b/memory.max": "700\n",
		}, 700, 700},
	} {
		if total, free := limited(c.memberships, c.mounts, c.files); total != c.total || free != c.free {
			t.Errorf("%s: got %d free of %d, want %d of %d", c.name, free, total, c.free, c.total)
		}
	}
}

func TestTheTightestVisibleGroupCounts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		version := []cgroupVersion{cgroupV1, cgroupV2}[random.IntN(2)]
		hidden, visible := strings.Repeat("/up", random.IntN(3)), strings.Repeat("/down", random.IntN(5))
		f, wantTotal, wantFree := files{}, int64(machineTotal), int64(machineFree)
		for depth := range strings.Count(visible, "/") + 1 {
			folder := "mnt" + strings.Repeat("/down", depth) + "/"
			limit := 1 + random.Int64N(2*machineTotal)
			held := random.Int64N(limit)
			cache := random.Int64N(limit - held)
			f[folder+version.limitFiles[0]], f[folder+version.usageFile] = fmt.Sprintln(limit), fmt.Sprintln(held+cache)
			f[folder+"memory.stat"] = fmt.Sprintln(version.reclaimable[random.IntN(2)], cache)
			wantTotal, wantFree = min(wantTotal, limit), min(wantFree, limit-held)
		}
		memberships := fmt.Sprintf("1:%s:/%s\n", version.controller, strings.TrimPrefix(hidden+visible, "/"))
		mounts := fmt.Sprintf("1 0 0:1 /%s /mnt rw - %s none rw,memory\n", strings.TrimPrefix(hidden, "/"), version.filesystem)
		if total, free := limited(memberships, mounts, f); total != wantTotal || free != wantFree {
			t.Fatalf("got %d free of %d, want %d of %d, from %q", free, total, wantFree, wantTotal, f)
		}
	}
}

func FuzzCgroups(f *testing.F) {
	f.Add("0::/a\n", mountV2, "2000\n", "300\n", "active_file 100\n")
	f.Add("4:memory:/../a\n", mountsV1, "-1", unlimitedV1, "hierarchical_memory_limit 7\ntotal_active_file -5\n")
	f.Fuzz(func(t *testing.T, memberships, mounts, limit, usage, stat string) {
		tree := files{}
		for _, v := range []cgroupVersion{cgroupV1, cgroupV2} {
			folder := v.usualMount[1:] + "/a/"
			tree[folder+v.limitFiles[0]], tree[folder+v.usageFile], tree[folder+"memory.stat"] = limit, usage, stat
		}
		if total, free := limited(memberships, mounts, tree); total < 1 || total > machineTotal || free < 0 || free > min(total, machineFree) {
			t.Errorf("got %d free of %d", free, total)
		}
	})
}

func TestPageCacheCountsAsFree(t *testing.T) {
	for text, want := range map[string]int64{
		"MemTotal:  100 kB\nMemFree: 5 kB\nMemAvailable: 80 kB\nCached: 90 kB\n": 80 << 10,
		"MemTotal:  100 kB\nMemFree: 5 kB\nCached: 70 kB\n":                      75 << 10,
	} {
		if total, free := readMeminfo(files{"proc/meminfo": text}.fs()); total != 100<<10 || free != want {
			t.Errorf("%q gave %d free of %d, want %d", text, free, total, want)
		}
	}
}

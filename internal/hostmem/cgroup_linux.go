package hostmem

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// Containers and services are limited by control groups, which form a tree of folders. A group's
// limit covers all the groups below it, so a process is bound by its own group and by every ancestor.
// Linux has two versions of the tree, and a machine may mount both.

// cgroupVersion is what one version calls things.
type cgroupVersion struct {
	filesystem  string
	controller  string   // its name in /proc/self/cgroup and in the mount's options; version 2 has none
	usualMount  string   // where to look if no listed mount holds the group
	limitFiles  []string // in a group's folder
	usageFile   string
	reclaimable []string // the keys of memory.stat for usage that the kernel frees on demand
}

var (
	cgroupV1 = cgroupVersion{
		filesystem: "cgroup", controller: "memory", usualMount: "/sys/fs/cgroup/memory",
		limitFiles: []string{"memory.limit_in_bytes"}, usageFile: "memory.usage_in_bytes",
		reclaimable: []string{"total_active_file", "total_inactive_file"},
	}
	// A process above memory.high is not killed, but is slowed to a crawl.
	cgroupV2 = cgroupVersion{
		filesystem: "cgroup2", usualMount: "/sys/fs/cgroup",
		limitFiles: []string{"memory.max", "memory.high"}, usageFile: "memory.current",
		reclaimable: []string{"active_file", "inactive_file", "slab_reclaimable"},
	}
)

func withinLimits(total, free int64) (int64, int64) { return withinCgroups(os.DirFS("/"), total, free) }

// withinCgroups lowers the machine's sizes to what the groups of this process allow.
func withinCgroups(root fs.FS, total, free int64) (int64, int64) {
	memberships, mounts := readText(root, "proc/self/cgroup"), readText(root, "proc/self/mountinfo")
	for _, version := range []cgroupVersion{cgroupV1, cgroupV2} {
		for _, folder := range version.folders(version.ownGroup(memberships), mounts) {
			if limit, used := version.read(root, folder); limit > 0 {
				total, free = min(total, limit), min(free, max(limit-used, 0))
			}
		}
	}
	return total, free
}

// ownGroup finds this process's group in /proc/self/cgroup, whose lines are "id:controllers:group".
func (v cgroupVersion) ownGroup(memberships string) string {
	for line := range strings.SplitSeq(memberships, "\n") {
		if parts := strings.SplitN(line, ":", 3); len(parts) == 3 && listHas(parts[1], v.controller) {
			return parts[2]
		}
	}
	return "/"
}

// mountEscapes undoes the way in which /proc/self/mountinfo spells a path.
var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// folders returns the folders of a group and of those ancestors that this process can see.
// A container's mount shows only a part of the tree, whose top is the container's own group.
func (v cgroupVersion) folders(group, mounts string) (folders []string) {
	for line := range strings.Lines(mounts) {
		// id parent device top mount-point options... - filesystem source options
		before, after, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(before), strings.Fields(after)
		if len(place) < 5 || len(kind) < 2 || kind[0] != v.filesystem {
			continue
		}
		if v.controller != "" && !listHas(kind[len(kind)-1], v.controller) {
			continue
		}
		top := strings.TrimSuffix(mountEscapes.Replace(place[3]), "/")
		if below, ok := strings.CutPrefix(group+"/", top+"/"); ok {
			folders = append(folders, lineage(mountEscapes.Replace(place[4]), below)...)
		}
	}
	if folders == nil {
		return lineage(v.usualMount, group)
	}
	return folders
}

// lineage returns every folder from a mount point down to a group, named as an fs.FS wants them.
func lineage(mountPoint, group string) []string {
	folder := strings.TrimPrefix(mountPoint, "/")
	folders := []string{folder}
	for name := range strings.SplitSeq(group, "/") {
		switch name {
		case "":
		case "..": // the group lies outside the part of the tree that is mounted
			return nil
		default:
			folder = path.Join(folder, name)
			folders = append(folders, folder)
		}
	}
	return folders
}

// read returns a group's limit, or 0 if it has none, and the usage that cannot be reclaimed.
func (v cgroupVersion) read(root fs.FS, folder string) (limit, used int64) {
	file := func(name string) string { return readText(root, path.Join(folder, name)) }
	stat := readTable(root, path.Join(folder, "memory.stat"))
	limit = stat["hierarchical_memory_limit"] // version 1 tells of ancestors that a container cannot see
	for _, name := range v.limitFiles {
		if n := parseSize(file(name)); n > 0 && (limit == 0 || n < limit) {
			limit = n
		}
	}
	used = parseSize(file(v.usageFile))
	for _, key := range v.reclaimable {
		used = max(used-stat[key], 0)
	}
	return limit, used
}

func listHas(commaList, item string) bool {
	return slices.Contains(strings.Split(commaList, ","), item)
}

package hostmem

import (
	"io/fs"
	"os"
	"strconv"
	"strings"
)

func machineSizes() (total, free int64) { return readMeminfo(os.DirFS("/")) }

func readMeminfo(root fs.FS) (total, free int64) {
	kib := readTable(root, "proc/meminfo")
	available, ok := kib["MemAvailable:"]
	if !ok { // some sandboxes, and WSL 1
		available = kib["MemFree:"] + kib["Cached:"]
	}
	return kib["MemTotal:"] << 10, available << 10
}

// readText returns a file's text, or "" if the system has no such file.
func readText(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name)
	return string(data)
}

// readTable reads a file whose lines each begin with a name and a number.
func readTable(root fs.FS, name string) map[string]int64 {
	table := map[string]int64{}
	for line := range strings.Lines(readText(root, name)) {
		if words := strings.Fields(line); len(words) >= 2 {
			table[words[0]] = parseSize(words[1])
		}
	}
	return table
}

// parseSize returns 0 for anything but a size, such as the "max" of a group that has no limit.
func parseSize(text string) int64 {
	n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 63)
	if err != nil {
		return 0
	}
	return int64(n)
}

package hostmem

import (
	"os"
	"strconv"
	"strings"
)

func sizes() (total, free int64) {
	total, free = field("/proc/meminfo", "MemTotal:")<<10, field("/proc/meminfo", "MemAvailable:")<<10
	if limit := field("/sys/fs/cgroup/memory.max", ""); limit > 0 && limit < total {
		total, free = limit, min(free, limit-field("/sys/fs/cgroup/memory.stat", "anon "))
	}
	return total, free
}

// field returns the number after the first line that starts with key, or 0.
func field(path, key string) int64 {
	data, err := os.ReadFile(path)
	if err != nil {
		return 0
	}
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, _ := strconv.ParseInt(digits, 10, 64) // "max" is no limit
			return n
		}
	}
	return 0
}

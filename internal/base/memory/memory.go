// Package memory knows how much memory the process may use.
package memory

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"strconv"
	"strings"
)

// A container's limit also covers the program's code, its sockets' buffers and the pages being written.
const runtimePercent = 80

// Limit returns the Go runtime's limit, which is the largest int64 if there is none.
func Limit() int64 { return debug.SetMemoryLimit(-1) }

// HonourContainer derives the runtime's limit from the process's control group, unless the operator has set GOMEMLIMIT.
func HonourContainer() {
	if limit := containerLimit(os.DirFS("/")); limit < math.MaxInt64 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 100 * runtimePercent)
	}
}

// containerLimit returns the lowest limit of the process's group and those above it, in either version of cgroups.
func containerLimit(root fs.FS) int64 {
	lowest := int64(math.MaxInt64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // only Linux has it
	for line := range strings.Lines(string(groups)) {
		mount, file := "sys/fs/cgroup", "memory.max"
		_, group, found := strings.Cut(strings.TrimSpace(line), "0::")
		if !found {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
			_, group, found = strings.Cut(strings.TrimSpace(line), ":memory:")
		}
		for group = path.Join("/", group); found; group, found = path.Dir(group), group != "/" {
			// A container may see only its own group, as the root.
			text, _ := fs.ReadFile(root, path.Join(mount, group, file))
			if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
				lowest = min(lowest, limit)
			}
		}
	}
	return lowest
}

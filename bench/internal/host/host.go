// Package host reads facts about this machine and its processes from Linux's /proc.
package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Describe says in one line what this machine is and what dir is stored on.
func Describe(dir string) (string, error) {
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return "", err
	}
	cpus, cpuErr := fs.CPUInfo()
	memory, memoryErr := fs.Meminfo()
	load, loadErr := fs.LoadAvg()
	kernel, kernelErr := os.ReadFile("/proc/sys/kernel/osrelease")
	storage, storageErr := fileSystem(dir)
	if err := errors.Join(cpuErr, memoryErr, loadErr, kernelErr, storageErr); err != nil {
		return "", fmt.Errorf("describe this machine: %w", err)
	}
	return fmt.Sprintf("%d cores (%s, %s), %.0f GiB, Linux %s, %s, %s, load %.1f at the start",
		runtime.NumCPU(), cpus[0].ModelName, runtime.GOARCH, float64(*memory.MemTotalBytes)/(1<<30),
		strings.TrimSpace(string(kernel)), storage, runtime.Version(), load.Load1), nil
}

// fileSystem names the innermost mount that holds dir, an absolute path.
func fileSystem(dir string) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	mounts, err := procfs.GetMounts()
	if err != nil {
		return "", err
	}
	var holder procfs.MountInfo
	for _, mount := range mounts {
		inside, err := filepath.Rel(mount.MountPoint, dir)
		if err == nil && filepath.IsLocal(inside) && len(mount.MountPoint) >= len(holder.MountPoint) {
			holder = *mount
		}
	}
	return holder.FSType + " on " + holder.Source, nil
}

// CPUSeconds is the user and system time of all threads of the processes. It leaves
// out what kernel threads do on their behalf, such as writeback.
func CPUSeconds(pids ...int) (float64, error) {
	var total int64
	for _, pid := range pids {
		// This is clock_getcpuclockid(3). The figures in /proc count in steps of 10 ms.
		var used unix.Timespec
		if err := unix.ClockGettime(int32(^pid<<3|2), &used); err != nil {
			return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
		}
		total += used.Nano()
	}
	return float64(total) / 1e9, nil
}

// ThreadCPUSeconds is the CPU time of the processes' living threads whose names contain name.
func ThreadCPUSeconds(name string, pids ...int) (total float64, err error) {
	for _, pid := range pids {
		threads, err := procfs.AllThreads(pid)
		if err != nil {
			return 0, err
		}
		for _, thread := range threads {
			if stat, err := thread.Stat(); err == nil && strings.Contains(stat.Comm, name) { // it may have ended
				total += stat.CPUTime()
			}
		}
	}
	return total, nil
}

// CPUDuring runs work, and returns the CPU seconds that the processes used meanwhile.
func CPUDuring(work func() error, pids ...int) (float64, error) {
	before, err := CPUSeconds(pids...)
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := CPUSeconds(pids...)
	return after - before, err
}

// MiB converts bytes.
func MiB[T int | int64 | uint64](bytes T) float64 { return float64(bytes) / (1 << 20) }

package host

import (
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

const samplePeriod = 20 * time.Millisecond

// Peak is the most that a process was seen to hold.
type Peak struct {
	// ResidentBytes is the kernel's own high-water mark, VmHWM.
	ResidentBytes uint64
	// Descriptors is the highest of the samples, so a short burst can escape it.
	Descriptors int
}

// Max combines two peaks.
func (p Peak) Max(other Peak) Peak {
	return Peak{max(p.ResidentBytes, other.ResidentBytes), max(p.Descriptors, other.Descriptors)}
}

// Usage is what a process holds now, and the most so far.
type Usage struct {
	Peak
	NowResidentBytes uint64
}

// Sample looks at a process once.
func Sample(pid int) (Usage, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	status, err := process.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	descriptors, err := process.FileDescriptorsLen()
	return Usage{Peak{status.VmHWM, descriptors}, status.VmRSS}, err
}

// Watch samples a process, which may exit meanwhile, until stop is called.
func Watch(pid int) (stop func() Peak) {
	var (
		peak    Peak
		sampler sync.WaitGroup
	)
	stopped := make(chan struct{})
	sampler.Go(func() {
		for tick := time.Tick(samplePeriod); ; {
			if sample, err := Sample(pid); err == nil {
				peak = peak.Max(sample.Peak)
			}
			select {
			case <-tick:
			case <-stopped:
				return
			}
		}
	})
	return func() Peak {
		close(stopped)
		sampler.Wait()
		return peak
	}
}

package throughput

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/partita-log/partita/bench/internal/report"
)

// perfStartup lets perf attach before the load begins.
const perfStartup = 500 * time.Millisecond

func profilePath(dir string, c report.Case) string { return filepath.Join(dir, c.Row+"-"+c.Broker) }

// startProfile samples the processes with perf, which sees into the kernel, where a broker spends most of its time.
// Stop leaves path.data, and path.txt with the functions that took most, by their own time and with their callees.
func startProfile(path string, pids []int) (stop func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	var complaints bytes.Buffer
	// perf records for as long as cat runs, which is until its input is closed.
	perf := exec.Command("perf", "record", "-g", "-F", "999", "-o", path+".data", "-p", strings.Join(strings.Fields(strings.Trim(fmt.Sprint(pids), "[]")), ","), "--", "cat")
	perf.Stderr = &complaints
	input, err := perf.StdinPipe()
	if err == nil {
		err = perf.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("--profile needs perf: %w", err)
	}
	time.Sleep(perfStartup)
	return func() error {
		input.Close()
		if err := perf.Wait(); err != nil {
			return fmt.Errorf("perf record: %w\n%s", err, &complaints)
		}
		own, ownErr := summariseProfile(path, "--no-children")
		total, totalErr := summariseProfile(path, "--children")
		return errors.Join(ownErr, totalErr, os.WriteFile(path+".txt", append(own, total...), 0o644))
	}, nil
}

func summariseProfile(path, callees string) ([]byte, error) {
	return exec.Command("perf", "report", "-i", path+".data", "--stdio", "-g", "none", "--sort", "symbol", "--percent-limit", "0.5", "-q", callees).Output()
}

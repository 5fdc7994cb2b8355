package throughput

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/partita-log/partita/bench/internal/report"
)

// padding matches the empty columns and lines of perf's reports.
var padding = regexp.MustCompile(`[ -]*\n+`)

func profilePath(dir string, c report.Case) string { return filepath.Join(dir, c.Row+"-"+c.Broker) }

// startProfile samples the processes with perf, which sees into the kernel, where a broker spends most of its time.
// Stop leaves path.data, and path.txt with the functions that took most, by their own time and with their callees.
func startProfile(path string, pids []int) (stop func() error, err error) {
	var list []string
	for _, pid := range pids {
		list = append(list, strconv.Itoa(pid))
	}
	// perf starts cat once it is attached, and records until cat's input is closed.
	perf := exec.Command("perf", "record", "-g", "-F", "999", "-o", path+".data", "-p", strings.Join(list, ","), "--",
		"cat")
	var complaints bytes.Buffer
	perf.Stderr = &complaints
	input, inputErr := perf.StdinPipe()
	echo, echoErr := perf.StdoutPipe()
	if err := errors.Join(inputErr, echoErr); err != nil {
		return nil, err
	}
	if err := perf.Start(); err != nil {
		return nil, err
	}
	finish := func() error {
		input.Close()
		if err := perf.Wait(); err != nil {
			return fmt.Errorf("perf record: %w\n%s", err, &complaints)
		}
		return nil
	}
	_, inputErr = io.WriteString(input, "\n")
	_, echoErr = echo.Read(make([]byte, 1))
	if inputErr != nil || echoErr != nil {
		return nil, errors.Join(finish(), inputErr, echoErr)
	}
	return func() error {
		if err := finish(); err != nil {
			return err
		}
		return summariseProfile(path)
	}, nil
}

// prepareProfiles finds what would keep perf from running before the time is spent.
func prepareProfiles(dir string) error {
	if _, err := exec.LookPath("perf"); err != nil {
		return fmt.Errorf("--profile needs Linux's perf: %w", err)
	}
	return os.MkdirAll(dir, 0o755)
}

func summariseProfile(path string) error {
	var text bytes.Buffer
	for _, view := range []struct{ title, flag string }{
		{"Own time", "--no-children"}, {"With callees, and own time", "--children"},
	} {
		out, err := exec.Command("perf", "report", "-i", path+".data", "--stdio", "-q", "-g", "none", "--sort",
			"symbol", "--percent-limit", "0.5", view.flag).Output()
		if err != nil {
			return fmt.Errorf("perf report: %w", err)
		}
		fmt.Fprintf(&text, "%s:\n%s\n", view.title, padding.ReplaceAll(out, []byte("\n")))
	}
	return os.WriteFile(path+".txt", text.Bytes(), 0o644)
}

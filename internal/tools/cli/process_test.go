package cli_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

// The commands here drive a running partita, which testscript's own background
// commands cannot do: they show no output until the end, and send no SIGTERM.

type processesKey struct{}

type processes struct {
	environment []string
	byName      map[string]*process
}

type process struct {
	command *exec.Cmd
	stdin   io.Writer
	stdout  io.Closer
	ended   chan struct{}
	err     error // set before ended is closed
}

func running(ts *testscript.TestScript, name string) *process {
	return ts.Value(processesKey{}).(*processes).byName[name]
}

// start NAME ARGS runs partita in the background.
// Its output goes through a pipe to NAME.out, and its errors to NAME.err.
// Of the variables that the script has set it gets PARTITA_BROKERS, and any given as VARIABLE=VALUE before NAME.
func startCommand(ts *testscript.TestScript, _ bool, args []string) {
	name := slices.IndexFunc(args, func(arg string) bool { return !strings.Contains(arg, "=") })
	variables, args := args[:name], args[name:]
	all := ts.Value(processesKey{}).(*processes)
	outFile, err := os.Create(ts.MkAbs(args[0] + ".out"))
	ts.Check(err)
	errFile, err := os.Create(ts.MkAbs(args[0] + ".err"))
	ts.Check(err)
	defer errFile.Close()

	command := exec.Command("partita", args[1:]...)
	command.Dir, command.Stderr = ts.MkAbs("."), errFile
	command.Env = slices.Concat(all.environment, []string{"PARTITA_BROKERS=" + ts.Getenv("PARTITA_BROKERS")}, variables)
	stdin, err := command.StdinPipe()
	ts.Check(err)
	stdout, err := command.StdoutPipe()
	ts.Check(err)
	ts.Check(command.Start())

	p := &process{command: command, stdin: stdin, stdout: stdout, ended: make(chan struct{})}
	all.byName[args[0]] = p
	go func() {
		defer close(p.ended)
		defer outFile.Close()
		_, _ = io.Copy(outFile, stdout) // fails after a hangup
		p.err = command.Wait()
	}()
	ts.Defer(func() {
		_ = command.Process.Kill() // it may have ended
		<-p.ended
		ts.Logf("[%s.err]\n%s", args[0], ts.ReadFile(args[0]+".err"))
	})
}

// send NAME [COUNT TEXT]... writes to the process's input, which stays open.
func sendCommand(ts *testscript.TestScript, _ bool, args []string) {
	_, err := io.WriteString(running(ts, args[0]).stdin, expand(ts, args[1:]))
	ts.Check(err)
}

// signal NAME SIGNAL sends a signal such as SIGTERM.
func signalCommand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(running(ts, args[0]).command.Process.Signal(unix.SignalNum(args[1])))
}

// hangup NAME closes the reading end of the process's output.
func hangupCommand(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(running(ts, args[0]).stdout.Close())
}

// exits NAME N waits for the process to end with status N, which is -1 for death by a signal.
func exitsCommand(ts *testscript.TestScript, _ bool, args []string) {
	p := running(ts, args[0])
	select {
	case <-p.ended:
		checkStatus(ts, p.err, args[1])
	case <-time.After(patience):
		ts.Fatalf("%s is still running", args[0])
	}
}

// insist NAME SIGNAL repeats a signal until the process ends. Two sent at once could arrive as one.
func insistCommand(ts *testscript.TestScript, _ bool, args []string) {
	process := running(ts, args[0]).command.Process
	poll(ts, os.ErrProcessDone.Error(), func() string { return fmt.Sprint(process.Signal(unix.SignalNum(args[1]))) })
}

package broker

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Process is a child that, on Linux, dies with this process even if this one is killed.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Spawn starts cmd.
func Spawn(cmd *exec.Cmd) (*Process, error) {
	cmd.SysProcAttr = dieWithParent()
	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// The kernel ties the child to the thread that started it, so that thread must outlive it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Run starts cmd as Spawn does and waits for it.
func Run(cmd *exec.Cmd) error {
	p, err := Spawn(cmd)
	if err != nil {
		return err
	}
	return p.Wait()
}

// Pid is the child's process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends sig. It fails if the child has exited.
func (p *Process) Signal(sig os.Signal) error { return p.cmd.Process.Signal(sig) }

// Done is closed once the child has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the child and returns what exec.Cmd.Wait did.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// ExitCode waits for the child and returns its exit status, or -1 if a signal ended it.
func (p *Process) ExitCode() int {
	<-p.done
	return p.cmd.ProcessState.ExitCode()
}

// await returns once probe succeeds, and fails if the child exits first.
func (p *Process) await(ctx context.Context, probe func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for {
		err := probe(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-p.Done():
			return fmt.Errorf("it exited with status %d", p.ExitCode())
		case <-ctx.Done():
			return fmt.Errorf("%w; the last probe said: %w", ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}

// Kill sends SIGKILL and waits until the child is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if the child has already exited
	<-p.done
}

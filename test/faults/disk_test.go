//go:build linux

package faults

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/partita-log/partita/internal/base/testutil"
)

// wrapperArg makes the test binary a wrapper: BINARY wrapperArg SOCKET COMMAND...
const wrapperArg = "behind-disk"

// The system calls that change a file system. The node's log and its sockets use others.
var (
	syncCalls  = []uint32{unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNCFS}
	writeCalls = []uint32{
		unix.SYS_OPENAT, unix.SYS_PWRITE64, unix.SYS_FTRUNCATE, unix.SYS_FALLOCATE,
		unix.SYS_MKDIRAT, unix.SYS_UNLINKAT, unix.SYS_RENAMEAT,
	}
)

// disk stands between one node and its files. Each run of the node starts under a
// seccomp filter that makes the kernel ask the disk before every change. Nothing
// outside that process is affected, and nothing is left to undo if the test dies.
type disk struct {
	syncs    gate
	readOnly atomic.Bool
	wrapper  []string
}

func newDisk(t *testing.T) *disk {
	self, err := os.Executable()
	testutil.Must(t, err)
	dir, err := os.MkdirTemp("", "disk") // t.TempDir may be too long for a socket's name
	testutil.Must(t, err)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "socket")})
	testutil.Must(t, err)
	d := &disk{wrapper: []string{self, wrapperArg, socket.LocalAddr().String()}}
	t.Cleanup(func() {
		d.syncs.open()
		testutil.Must(t, errors.Join(socket.Close(), os.RemoveAll(dir)))
	})
	go func() {
		for filter, err := receiveDescriptor(socket); err == nil; filter, err = receiveDescriptor(socket) {
			go d.answer(filter)
		}
	}()
	return d
}

func receiveDescriptor(socket *net.UnixConn) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return 0, err
	}
	_, rights, _, err := unix.ParseOneSocketControlMessage(control[:n])
	if err != nil {
		return 0, err
	}
	return int(*(*int32)(unsafe.Pointer(&rights[0]))), nil
}

// The kernel's seccomp_notif and seccomp_notif_resp.
type (
	question struct {
		id   uint64
		_    [8]byte
		call uint32
		_    [12]byte
		args [6]uint64
	}
	verdict struct {
		id    uint64
		_     [8]byte
		errno int32 // negated
		flags uint32
	}
)

// answer rules on the calls of one process until the process is gone.
func (d *disk) answer(filter int) {
	defer unix.Close(filter)
	var held sync.WaitGroup
	defer held.Wait()
	for {
		events := []unix.PollFd{{Fd: int32(filter), Events: unix.POLLIN}}
		if _, err := unix.Poll(events, -1); err == nil && events[0].Revents&unix.POLLHUP != 0 {
			return
		}
		// Either call fails if a signal has interrupted the node's, which then asks again.
		var q question
		if events[0].Revents&unix.POLLIN == 0 || !ioctl(filter, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&q)) {
			continue
		}
		reply := func() { ioctl(filter, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(d.rule(q))) }
		if !slices.Contains(syncCalls, q.call) {
			reply()
			continue
		}
		held.Go(func() { // writes go on while a sync hangs, as they do into the page cache
			d.syncs.pass()
			reply()
		})
	}
}

func (d *disk) rule(q question) *verdict {
	onlyReads := q.call == unix.SYS_OPENAT && q.args[2]&(unix.O_ACCMODE|unix.O_CREAT) == unix.O_RDONLY
	if d.readOnly.Load() && !onlyReads {
		return &verdict{id: q.id, errno: -int32(unix.EROFS)}
	}
	return &verdict{id: q.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) (ok bool) {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument))
	return errno == 0
}

// wrap becomes the command, after handing the say over its files to the disk at a socket.
func wrap(socket string, command []string) error {
	runtime.LockOSThread() // the filter belongs to this thread, which exec keeps
	filter, err := filterChanges()
	if err != nil {
		return fmt.Errorf("install a seccomp filter: %w", err)
	}
	sender, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err := unix.Sendmsg(sender, []byte{0}, unix.UnixRights(filter), &unix.SockaddrUnix{Name: socket}, 0); err !=
		nil {
		return err
	}
	return unix.Exec(command[0], command, os.Environ())
}

func filterChanges() (int, error) {
	program := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}} // loads the call's number
	for _, call := range slices.Concat(syncCalls, writeCalls) {
		program = append(program,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	program = append(program, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

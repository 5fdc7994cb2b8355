package network

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// fileBytes is many times what the sockets hold, so that a sender has to wait.
const fileBytes = 2 << 20

// storedFile returns a cache that has room for one open file, and the contents of its file "a".
func storedFile(t *testing.T, fsys disk.FS) (*disk.Cache, []byte) {
	data, cache := make([]byte, fileBytes), disk.NewCache(fsys, 1)
	t.Cleanup(cache.Close)
	testutil.Get(rand.NewChaCha8([32]byte{}).Read(data))
	if err := cache.WriteAt("a", data, 0); err != nil {
		t.Fatal(err)
	}
	return cache, data
}

func realDisk(t *testing.T) disk.FS {
	dir := testutil.Get(disk.OpenOS(t.TempDir()))
	t.Cleanup(func() { _ = dir.Close() })
	return dir
}

// overLoopback runs write against a real socket. It returns the other end, and then write's error.
func overLoopback(t *testing.T, write func(*Writer) error) (net.Conn, <-chan error) {
	listener, outcome := testutil.Get(net.Listen("tcp", "127.0.0.1:0")), make(chan error, 1)
	newFixture(t, listener).answer(1, &testReply{write: func(w *Writer) error {
		err := errors.Join(w.socket.(*net.TCPConn).SetWriteBuffer(128<<10), write(w))
		outcome <- err
		return err
	}}, nil)
	client := testutil.Get(net.Dial("tcp", listener.Addr().String())).(*net.TCPConn)
	t.Cleanup(func() { _ = client.Close() })
	testutil.Get(client.Write(plain(1)))
	testutil.Get(0, errors.Join(client.SetReadBuffer(128<<10), client.CloseWrite()))
	return client, outcome
}

func TestBytesAndExtentsArriveInOrder(t *testing.T) {
	for name, fsys := range map[string]disk.FS{"sent from the file": realDisk(t), "copied": disktest.New()} {
		t.Run(name, func(t *testing.T) {
			cache, data := storedFile(t, fsys)
			var want []byte
			client, outcome := overLoopback(t, func(w *Writer) (err error) {
				for i, n := range []int{
					0, 1, sendfileBytes - 1, sendfileBytes, writeBufferBytes, writeBufferBytes + 1, 3, fileBytes - 7,
				} {
					want = slices.Concat(want, data[:n], data[i:i+n])
					err = errors.Join(err, w.Bytes(data[:n]),
						w.Extent(disk.Extent{Cache: cache, Name: "a", Position: int64(i), Length: n}))
				}
				return err
			})
			got := testutil.Get(io.ReadAll(client))
			if err := <-outcome; err != nil || !bytes.Equal(got, want) {
				t.Fatalf("got %d bytes that differ from the %d sent, or an error: %v", len(got), len(want), err)
			}
		})
	}
}

func TestLargeExtentIsNotCopied(t *testing.T) {
	cache, data := storedFile(t, realDisk(t))
	client, outcome := overLoopback(t, func(w *Writer) error {
		if err := w.Extent(disk.Extent{Cache: cache, Name: "a", Length: fileBytes}); err != nil || w.buffer == nil {
			return err
		}
		return errors.New("the extent went through the buffer")
	})
	got := testutil.Get(io.ReadAll(client))
	if err := <-outcome; err != nil || !bytes.Equal(got, data) {
		t.Fatalf("got %d of %d bytes: %v", len(got), len(data), err)
	}
}

func TestSlowReaderPinsNoFile(t *testing.T) {
	cache, data := storedFile(t, realDisk(t))
	client, _ := overLoopback(t, func(w *Writer) error {
		return w.Extent(disk.Extent{Cache: cache, Name: "a", Length: fileBytes})
	})
	testutil.Get(client.Read(make([]byte, 1)))
	testutil.Get(0, cache.WriteAt("b", []byte("takes the only slot"), 0))
	if got := testutil.Get(io.ReadAll(client)); !bytes.Equal(got, data[1:]) {
		t.Fatalf("got %d bytes that differ from the file", len(got))
	}
}

func TestFileIsBlamedOnlyForItsOwnFaults(t *testing.T) {
	cache, data := storedFile(t, realDisk(t))
	for _, e := range []disk.Extent{
		{Name: "missing", Length: 1}, {Name: "missing", Length: sendfileBytes},
		{Name: "a", Position: fileBytes - 1, Length: 2}, {Name: "a", Position: fileBytes - 10, Length: sendfileBytes},
	} {
		e.Cache = cache
		client, outcome := overLoopback(t, func(w *Writer) error {
			_ = w.Extent(e)
			return w.Bytes([]byte("after the hole"))
		})
		got := testutil.Get(io.ReadAll(client))
		if err := <-outcome; !errors.Is(err, ErrExtent) || !bytes.HasPrefix(data[e.Position:], got) {
			t.Errorf("%s at %d: got %q and %v, want only the file's bytes and ErrExtent", e.Name, e.Position, got, err)
		}
	}

	client, outcome := overLoopback(t, func(w *Writer) error {
		return w.Extent(disk.Extent{Cache: cache, Name: "a", Length: fileBytes})
	})
	testutil.Get(client.Read(make([]byte, 1)))
	_ = client.Close()
	if err := <-outcome; err == nil || errors.Is(err, ErrExtent) {
		t.Errorf("a client that left gave %v, want the socket's error", err)
	}
}

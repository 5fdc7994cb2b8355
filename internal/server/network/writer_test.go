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
)

// recordBytes is many times what the sockets hold, so that a sender has to wait.
const recordBytes = 2 << 20

// storedBatches implements Records. It fails at the batch after the last, if it has a fault.
type storedBatches struct {
	batches [][]byte
	fault   error
}

func (s *storedBatches) NextSize() int {
	if len(s.batches) == 0 {
		return 0
	}
	return len(s.batches[0])
}

func (s *storedBatches) Read(p []byte) (read int, err error) {
	for len(s.batches) > 0 && len(s.batches[0]) <= len(p)-read {
		n := copy(p[read:], s.batches[0])
		s.batches = s.batches[1:]
		if len(s.batches) == 0 && s.fault != nil {
			return read, s.fault
		}
		read += n
	}
	return read, nil
}

func randomBytes() []byte {
	data := make([]byte, recordBytes)
	testutil.Get(rand.NewChaCha8([32]byte{}).Read(data))
	return data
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

func TestBytesAndRecordsArriveInOrder(t *testing.T) {
	data := randomBytes()
	var want []byte
	client, outcome := overLoopback(t, func(w *Writer) (err error) {
		for i, n := range []int{1, 61, smallBufferBytes, writeBufferBytes, writeBufferBytes + 1, 3, recordBytes - 7} {
			batches := [][]byte{data[i : i+n], data[:100], data[1 : n+1]}
			want = slices.Concat(want, data[:n], slices.Concat(batches...))
			err = errors.Join(err, w.Bytes(data[:n]), w.Records(&storedBatches{batches: batches}))
		}
		return err
	})
	got := testutil.Get(io.ReadAll(client))
	if err := <-outcome; err != nil || !bytes.Equal(got, want) {
		t.Fatalf("got %d bytes that differ from the %d sent, or an error: %v", len(got), len(want), err)
	}
}

func TestNoByteOfABadBatchIsSent(t *testing.T) {
	data := randomBytes()
	for _, size := range []int{100, writeBufferBytes, recordBytes} {
		good := data[:writeBufferBytes-50]
		client, outcome := overLoopback(t, func(w *Writer) error {
			_ = w.Records(&storedBatches{batches: [][]byte{good, data[:size]}, fault: errors.New("a bad checksum")})
			return w.Bytes([]byte("after the hole"))
		})
		got := testutil.Get(io.ReadAll(client))
		if err := <-outcome; !errors.Is(err, ErrRecords) || !bytes.HasPrefix(good, got) {
			t.Errorf("a bad batch of %d bytes: got %d bytes and %v, want only good ones and ErrRecords",
				size, len(got), err)
		}
	}
}

func TestRecordsAreNotBlamedForTheSocket(t *testing.T) {
	client, outcome := overLoopback(t, func(w *Writer) error {
		return w.Records(&storedBatches{batches: [][]byte{randomBytes()}})
	})
	testutil.Get(client.Read(make([]byte, 1)))
	_ = client.Close()
	if err := <-outcome; err == nil || errors.Is(err, ErrRecords) {
		t.Errorf("a client that left gave %v, want the socket's error", err)
	}
}

package node_test

import (
	"io"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/node"
)

func TestHealthz(t *testing.T) {
	testutil.Equal(t, start(t).HTTPAddr(), "")
	resp, err := http.Get("http://" + start(t, "http.listener=127.0.0.1:0").HTTPAddr() + "/healthz")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	testutil.Equal(t, resp.Status+" "+string(testutil.Get(io.ReadAll(resp.Body))), "200 OK ok\n")
}

func TestClientThatIsTooNewLearnsTheVersions(t *testing.T) {
	b := start(t)
	sent := b.send(&kmsg.ApiVersionsRequest{Version: 99})
	tooNew := b.receive(&kmsg.ApiVersionsRequest{}, sent).(*kmsg.ApiVersionsResponse)
	testutil.Equal(t, verdict(tooNew.ErrorCode), "UNSUPPORTED_VERSION")
	testutil.Equal(t, len(tooNew.ApiKeys), 1)
	greeting := kmsg.NewPtrApiVersionsRequest()
	greeting.Version = tooNew.ApiKeys[0].MaxVersion
	greeting.ClientSoftwareName = "test"
	greeting.ClientSoftwareVersion = "1.0"
	produce := b.ask(greeting).(*kmsg.ApiVersionsResponse).ApiKeys[0]
	testutil.Equal(t, [2]int16{produce.ApiKey, produce.MinVersion}, [2]int16{0, 0})

	b.send(&kmsg.ProduceRequest{Version: 2, Acks: 1})
	b.wantClosed()
}

// descriptors counts those of this process.
// The caller turns garbage collection off, which would close the ones that leaked.
func descriptors() int { return len(testutil.Get(os.ReadDir("/dev/fd"))) }

func nodeGoroutines() (stacks []string) {
	var dump strings.Builder
	testutil.Get(0, pprof.Lookup("goroutine").WriteTo(&dump, 2))
	for stack := range strings.SplitSeq(dump.String(), "\n\n") {
		if strings.Contains(stack, "/partita/internal/") && !strings.Contains(stack, "node_test.") {
			stacks = append(stacks, stack)
		}
	}
	return stacks
}

func TestStopLeavesNothingBehind(t *testing.T) {
	start(t).stop() // the runtime opens descriptors of its own on first use
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	before := descriptors()

	b := start(t, "http.listener=127.0.0.1:0")
	events, consumer := b.create("events", 2), &session{conn: b.dial()}
	b.put(events, 0, "a")
	b.ask(&kmsg.FindCoordinatorRequest{CoordinatorKey: "group"})
	consumer.want(fetchRequest(events, at(0, 1), at(1, 0)), "p0", "p1")
	consumer.send(consumer.number(waiting(fetchRequest(events))))
	halfSent, web := b.dial(), testutil.Get(net.Dial("tcp", b.HTTPAddr()))
	testutil.Get(halfSent.socket.Write([]byte{0, 1, 0, 0, 0, 0}))

	for setting, cause := range map[string]string{
		"node.id=1": "locked by another", "listeners=PLAINTEXT://" + b.Addr(): "the port is already in use",
	} {
		rival := broker{dir: b.dir, settings: []string{setting}}
		if _, err := node.Start(t.Context(), rival.options()); err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("a second node with %s gave %v", setting, err)
		}
	}

	b.stop()
	for _, socket := range []net.Conn{consumer.socket, halfSent.socket, web} {
		_ = socket.Close()
	}
	testutil.Until(t, "the node's goroutines have ended", func() bool { return len(nodeGoroutines()) == 0 })
	testutil.Until(t, "the node's descriptors are closed", func() bool { return descriptors() <= before })
}

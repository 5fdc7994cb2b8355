package node_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/storage/disk"
)

func wantContains(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Fatalf("got %q, want it to hold %q", got, part)
		}
	}
}

// leadingBoth returns the controller, a witness, and a topic that the controller leads.
func leadingBoth(t *testing.T, nodes []*simulated) (leader, witness *simulated, orders topic) {
	startAll(t, nodes...)
	id, _, _ := nodes[0].Parts().Quorum.Leader()
	leader, witness = nodes[id], nodes[(id+1)%3]
	orders = leader.createOn("orders", int32(id), int32(id+1)%3, int32(id+2)%3)
	testutil.Equal(t, leader.write(orders, "before"), "ok 0")
	return leader, witness, orders
}

func wantHandedOver(t *testing.T, nodes []*simulated, from, witness *simulated, orders topic) {
	t.Helper()
	controller, _, known := witness.Parts().Quorum.Leader()
	leader := witness.partition(orders).Leader
	if !known || nodes[controller] == from || nodes[leader] == from {
		t.Fatalf("the disk of %s is bad; node %d is the controller, and node %d leads", from.host, controller, leader)
	}
	testutil.Equal(t, nodes[leader].write(orders, "after"), "ok 1")
}

// refuseDataFiles keeps a node from beginning a journal file, which it must once the present one is a minute old.
func refuseDataFiles(cause error) func(op, name string) error {
	return func(op, name string) error {
		if op == "create" && strings.HasPrefix(name, "data/") {
			return cause
		}
		return nil
	}
}

func TestALeaderWhoseAppendFailsHandsOverUntilItsDiskIsWell(t *testing.T) {
	for _, cause := range []error{syscall.EACCES, syscall.EIO, syscall.EMFILE} {
		t.Run(cause.Error(), func(t *testing.T) {
			withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
				sick, witness, orders := leadingBoth(t, nodes)
				time.Sleep(2 * time.Minute)
				sick.files.Intercept(refuseDataFiles(cause))
				testutil.Equal(t, sick.write(orders, "refused"), "KAFKA_STORAGE_ERROR -1")
				sick.wantMetrics("disk_write_errors_total 1")
				time.Sleep(2 * time.Second)
				wantHandedOver(t, nodes, sick, witness, orders)
				time.Sleep(2 * time.Minute)
				wantContains(t, sick.get("/readyz"), "503 a write to this node's disk has failed", cause.Error())
				testutil.Equal(t, sick.get("/healthz"), "200 ok")
				sick.wantMetrics("disk_failing 1", "led_partitions 0")

				sick.files.Intercept(nil)
				time.Sleep(time.Minute)
				testutil.Equal(t, sick.get("/readyz"), "200 ok")
				sick.wantMetrics("disk_failing 0")
				testutil.Equal(t, len(witness.partition(orders).ISR), 3)
			})
		})
	}
}

func TestAnIdleLeaderOnAReadOnlyDiskStops(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
		sick, witness, orders := leadingBoth(t, nodes)
		time.Sleep(5 * time.Minute) // no checkpoint is due any more
		sick.files.Intercept(func(string, string) error { return syscall.EROFS })
		time.Sleep(6 * time.Second)
		wantContains(t, sick.get("/healthz"), "503", "read-only file system")
		wantContains(t, sick.get("/readyz"), "503", "read-only file system")
		wantContains(t, fmt.Sprint(sick.Stop()), "its disk takes no writes", "check the disk")
		time.Sleep(2 * time.Second)
		wantHandedOver(t, nodes, sick, witness, orders)
		witness.wantMetrics("cluster_nodes_down 1")
	})
}

func TestAFaultThatEveryNodeHasStopsNoneAndMovesNoOffice(t *testing.T) {
	for _, cause := range []error{syscall.EMFILE, syscall.ENOSPC, syscall.EDQUOT} {
		t.Run(cause.Error(), func(t *testing.T) {
			withThreeNodes(t, func(t *testing.T, nodes []*simulated) {
				_, s, orders := leadingBoth(t, nodes)
				time.Sleep(2 * time.Minute) // so that the next append begins a journal file
				for _, s := range nodes {
					s.files.Intercept(func(op, _ string) error {
						if op == "create" {
							return cause
						}
						return nil
					})
				}
				for range 10 {
					testutil.Equal(t, nodes[s.partition(orders).Leader].write(orders, "refused"),
						"KAFKA_STORAGE_ERROR -1")
					time.Sleep(3 * time.Second)
				}
				_, term, _ := s.Parts().Quorum.Leader()
				time.Sleep(2 * time.Minute)
				_, later, _ := s.Parts().Quorum.Leader()
				testutil.Equal(t, later, term)
				s.delete(s.createOn("scratch", 0))
				for _, s := range nodes {
					testutil.Equal(t, s.get("/healthz"), "200 ok")
					if !disk.IsFull(cause) {
						wantContains(t, s.get("/readyz"), "503", cause.Error())
					}
					s.files.Intercept(nil)
				}

				time.Sleep(time.Minute)
				testutil.Equal(t, nodes[s.partition(orders).Leader].write(orders, "after"), "ok 1")
				for _, s := range nodes {
					testutil.Equal(t, s.get("/readyz"), "200 ok")
				}
			})
		})
	}
}

func TestALoneNodeWithAHungDiskIsNotReady(t *testing.T) {
	for name, busy := range map[string]bool{"idle": false, "with only its journal hung": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := simulate(t, peertest.New(), 0)
				startAll(t, s)
				orders := s.createOn("orders", 0)
				time.Sleep(5 * time.Minute) // no checkpoint is due any more
				testutil.Equal(t, s.get("/readyz"), "200 ok")
				hung := make(chan struct{})
				s.files.Intercept(func(op, name string) error {
					if op == "sync" && (!busy || strings.HasSuffix(name, ".journal")) {
						<-hung
					}
					return nil
				})
				if busy {
					s.send(produceRequest(orders, 0, -1, batchOf("waits")))
				}
				time.Sleep(16 * time.Second)
				ready := s.get("/readyz")
				close(hung)
				wantContains(t, ready, "503 a write to this node's disk has hung for")
				synctest.Wait()
				testutil.Equal(t, s.get("/readyz"), "200 ok")
			})
		})
	}
}

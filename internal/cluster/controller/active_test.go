package controller

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// The default settings, on the bubble's clock.
const (
	sessionTimeout    = 2 * time.Second
	heartbeatInterval = 250 * time.Millisecond
	electionTimeout   = time.Second
	leaseSpan         = 10 * time.Second
)

func TestHealthyClusterCommitsNothing(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		before := c.image(1)
		time.Sleep(time.Minute)
		if after := c.image(1); after != before || len(activeAmong(after.Nodes())) != 3 || !c.members[1].Leased() {
			t.Errorf("the image went from index %d to %d, with nodes %+v", before.Index(), after.Index(), after.Nodes())
		}
	})
}

func TestCrashedNodeIsFencedAtOnceAndLeadsAgainLater(t *testing.T) {
	withCluster(t, func(_ *testing.T, c *cluster) {
		active, crashed, _ := c.roles()
		c.members[crashed].kill()
		c.awaitFenced(active, crashed, 0, 10*firstRedial)
		c.start(false, crashed)
		c.catchUp(crashed)
		c.await(active, "the preferred leader is back", func(image *metadata.Image) bool {
			return leads(image, crashed)
		})
	})
}

func TestNewControllerFencesACrashedOneAtOnce(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		active, second, third := c.roles()
		c.members[active].kill()
		for leader := active; leader == active; time.Sleep(time.Millisecond) {
			if next, _, ok := c.members[second].options.Quorum.Leader(); ok {
				leader = next
			}
		}
		c.awaitFenced(second, active, 0, 10*firstRedial)
		if image := c.image(second); image.Node(second).Fenced || image.Node(third).Fenced {
			t.Errorf("a healthy node is fenced: %+v", image.Nodes())
		}
	})
}

func TestResetConnectionFencesNobody(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		active, second, _ := c.roles()
		before := c.image(active)
		c.network.Reset(host(active), host(second))
		time.Sleep(2 * sessionTimeout)
		if c.image(active) != before {
			t.Errorf("the nodes are now %+v", c.image(active).Nodes())
		}
	})
}

func TestSilentNodeIsFencedLosesItsLeaseAndReturns(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		active, silent, _ := c.roles()
		start := time.Now()
		c.isolate(silent)
		c.awaitFenced(active, silent, sessionTimeout-heartbeatInterval, sessionTimeout+heartbeatInterval)
		if err := c.members[silent].ReadIndex(t.Context()); err == nil || c.members[silent].Leased() {
			t.Errorf("an isolated node still counts as current: %v", err)
		}
		wantBetween(t, "losing the lease", time.Since(start), leaseSpan-leaseSpan/renewalsPerLease, leaseSpan)
		c.network.Heal()
		c.await(active, "the node is unfenced", func(image *metadata.Image) bool { return image.Node(silent).Active() })
		testutil.Must(t, c.members[silent].ReadIndex(t.Context()))
	})
}

func TestDeposedControllerFencesNobody(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		active, second, third := c.roles()
		c.isolate(active)
		c.awaitFenced(second, active, sessionTimeout, sessionTimeout+4*electionTimeout)
		c.network.Heal()
		c.await(second, "the node is unfenced", func(image *metadata.Image) bool {
			if image.Node(second).Fenced || image.Node(third).Fenced {
				t.Errorf("a healthy node is fenced: %+v", image.Nodes())
			}
			return image.Node(active).Active()
		})
	})
}

func TestLeadershipsLeaveAnImpairedDisk(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		active, second, _ := c.roles()
		c.members[active].full.Store(true)
		c.members[second].stalled.Store(int64(11 * time.Second))
		took := c.await(active, "the leaders have moved", func(image *metadata.Image) bool {
			return !leads(image, active) && !leads(image, second)
		})
		wantBetween(t, "the move", took, 0, 2*heartbeatInterval)
		c.members[active].full.Store(false)
		c.catchUp(active)
		c.await(active, "the preferred leader is back", func(image *metadata.Image) bool {
			return leads(image, active)
		})
	})
}

func TestLongestLogLeadsAfterEveryNodeLostData(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		for _, m := range c.members {
			m.kill()
		}
		c.start(true, 1, 2)
		time.Sleep(time.Minute)
		if image := c.image(1); leads(image, 1) || leads(image, 2) {
			t.Fatal("a leader was elected before node 3 reported")
		}
		c.start(true, 3)
		c.await(1, "the longest logs lead", func(image *metadata.Image) bool {
			p := image.Topic("t").Partitions
			return p.At(0).Leader == 2 && p.At(1).Leader == 1 && p.At(2).Leader == 3
		})
	})
}

func TestOperatorOverridesAMissingReplica(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		for _, m := range c.members {
			m.kill()
		}
		c.start(true, 1, 2)
		c.awaitFenced(1, 3, 0, sessionTimeout)
		outcomes, err := c.members[1].ElectUnclean(t.Context(), []kafka.TopicPartition{{Topic: "t"}})
		testutil.Must(t, errors.Join(append(outcomes, err)...))
		if leader := c.image(1).Topic("t").Partitions.At(0).Leader; leader != 2 {
			t.Errorf("node %d leads, and node 2 has the longest log", leader)
		}
	})
}

func TestControlledShutdownOfTheActiveController(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		active, second, _ := c.roles()
		start := time.Now()
		c.members[active].ControlledShutdown(t.Context())
		wantBetween(t, "the shutdown", time.Since(start), heartbeatInterval, 2*heartbeatInterval)
		image := c.image(second)
		if next, _, _ := c.roles(); next == active || leads(image, active) || leads(image, kafka.NoNode) {
			t.Errorf("node %d leads the quorum, and the partitions are %+v", next, image.Topic("t").Partitions)
		}
	})
}

func TestShutdownIsQuickWithoutSuccessors(t *testing.T) {
	for _, gap := range []time.Duration{0, heartbeatInterval / 2, heartbeatInterval, sessionTimeout} {
		t.Run(fmt.Sprint("nodes ", gap, " apart"), func(t *testing.T) {
			withCluster(t, func(t *testing.T, c *cluster) {
				var stopping sync.WaitGroup
				for _, id := range everyNode {
					stopping.Go(func() {
						start := time.Now()
						c.members[id].ControlledShutdown(t.Context())
						c.members[id].kill()
						wantBetween(t, "the shutdown", time.Since(start), 0, 3*heartbeatInterval)
					})
					time.Sleep(gap)
				}
				stopping.Wait()
			})
		})
	}
}

func TestShutdownOfAnIsolatedNodeIsBounded(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		c.isolate(1)
		start := time.Now()
		c.members[1].ControlledShutdown(t.Context())
		wantBetween(t, "the shutdown", time.Since(start), 0, controlledShutdownLimit)
	})
}

func TestNodeStopsWhenAnotherTakesItsID(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		testutil.Must(t, c.members[2].RegisterBroker(t.Context(), metadata.Node{ID: 1, Directory: kafka.NewUUID()}))
		if err := <-c.members[1].ended; !errors.Is(err, ErrDisplaced) {
			t.Errorf("got %v, want ErrDisplaced", err)
		}
	})
}

func TestUnregister(t *testing.T) {
	for _, c := range []struct {
		name        string
		asked, gone int // the active controller is 0
	}{
		{"another node", 1, 2}, {"the active controller", 1, 0}, {"itself", 1, 1},
		{"itself, the active controller", 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			withCluster(t, func(t *testing.T, cluster *cluster) {
				active, second, third := cluster.roles()
				ids := []kafka.NodeID{active, second, third}
				asked, gone := cluster.members[ids[c.asked]], ids[c.gone]
				if err := asked.UnregisterBroker(t.Context(), gone); !errors.Is(err, kerr.InvalidRequest) ||
					!asked.isMember(gone) {
					t.Fatalf("a node with replicas: got %v", err)
				}
				_, err := asked.DeleteTopics(t.Context(), []TopicRef{{Name: "t", Named: true}})
				testutil.Must(t, errors.Join(err, asked.UnregisterBroker(t.Context(), gone)))
				witness := without(everyNode, gone)[0]
				cluster.await(witness, "the node is gone", func(image *metadata.Image) bool {
					return image.Node(gone) == nil
				})
				if err := cluster.members[witness].UnregisterBroker(t.Context(), gone); !errors.Is(err,
					kerr.BrokerIDNotRegistered) {
					t.Errorf("a second time: got %v", err)
				}
			})
		})
	}
}

func TestRivalDecisionsAreMadeAgain(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		const each = 10
		var editing sync.WaitGroup
		for i := range each * len(everyNode) {
			editing.Go(func() {
				if err := c.members[everyNode[i/each]].AlterSettings(t.Context(), ClusterTarget(), false,
					func(settings map[string]string) (map[string]string, error) {
						settings["tally"] += "x"
						return settings, nil
					}); err != nil {
					t.Error(err)
				}
			})
		}
		editing.Wait()
		testutil.Must(t, c.members[1].ReadIndex(t.Context()))
		if got := len(c.image(1).ClusterSettings()["tally"]); got != each*len(everyNode) {
			t.Errorf("%d edits took effect", got)
		}
	})
}

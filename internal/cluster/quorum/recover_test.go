package quorum

import (
	"testing"
	"time"
)

// staleSurvivor returns a stopped cluster whose last member has only the first of two topics.
func (c *cluster) staleSurvivor() (survivor *machine, lost []*machine) {
	all := c.found(3)
	c.create(all[0], 0, "kept")
	c.create(all[2], 0, "last") // which it stores without yet storing that it is committed
	c.stop(all[2])
	c.create(c.awaitLeader(all[:2]...), 0, "lost")
	c.stop(all...)
	return all[2], all[:2]
}

func (c *cluster) recover(m *machine) {
	m.recover = true
	c.start(m)
	c.awaitLeader(m)
	m.recover = false
}

func TestRecoverySkipsWhatTheLostEntriesMayHaveUsed(t *testing.T) {
	inBubble(t, func(c *cluster) {
		survivor, _ := c.staleSurvivor()
		c.recover(survivor)
		c.create(survivor, 0, "new")
		wantTopics(c.T, survivor.q(), "kept last new")
		image := survivor.q().Image()
		kept, added := image.Topic("kept").Partitions.At(0), image.Topic("new").Partitions.At(0)
		keptAt, _ := kept.AssignedAt(1)
		addedAt, _ := added.AssignedAt(1)
		if keptAt >= skippedIndexes || addedAt < skippedIndexes || kept.LeaderEpoch != skippedEpochs ||
			image.NextProducerID() != skippedProducerIDs || !image.NextProducerID().Derivable(1) {
			c.Errorf("replicas at %d and %d, leader epoch %d, next producer id %d",
				keptAt, addedAt, kept.LeaderEpoch, image.NextProducerID())
		}

		survivor.recover = true // left in place
		c.restart(survivor)
		if again := c.awaitLeader(survivor).q().Image(); again.Index() != image.Index() {
			c.Errorf("a second recovery moved the image from %d to %d", image.Index(), again.Index())
		}
	})
}

func TestOldMembersReturnOnlyByRejoining(t *testing.T) {
	const want = "the cluster was recovered without this node"
	inBubble(t, func(c *cluster) {
		survivor, lost := c.staleSurvivor()
		c.recover(survivor)
		c.start(lost...)
		for _, m := range lost {
			c.wantExit(m, want)
		}
		// They remember, so they form no rival while the survivor is away.
		c.stop(survivor)
		c.start(lost...)
		for _, m := range lost {
			c.wantExit(m, want)
			m.rejoin = true
		}
		c.start(lost...)
		time.Sleep(15 * time.Second)
		c.restart(lost[0]) // cut short halfway
		c.start(survivor)
		all := []*machine{lost[0], lost[1], survivor}
		wantTopics(c.T, c.awaitLeader(all...).q(), "kept last")

		raftID := lost[0].raftID
		c.restart(all...)
		c.awaitLeader(all...)
		if lost[0].raftID != raftID {
			c.Error("--rejoin acted on a member in good standing")
		}
	})
}

func TestRivalStopsWhenItMeetsTheRecoveredCluster(t *testing.T) {
	inBubble(t, func(c *cluster) {
		survivor, lost := c.staleSurvivor()
		c.isolate(survivor)
		c.recover(survivor)
		c.start(lost...)
		c.create(c.awaitLeader(lost...), 0, "rival")
		c.net.Heal()
		for _, m := range lost {
			c.wantExit(m, "the cluster was recovered without this node")
		}
		wantTopics(c.T, survivor.q(), "kept last")
	})
}

func TestFormerSoleVoterNeverLeadsAfterARecovery(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(2)
		c.stop(all...)
		c.recover(all[1])
		c.start(all[0])
		process := all[0].process
		c.wantExit(all[0], "recovered without this node")
		if process.quorum.Load() != nil {
			c.Error("it opened its quorum first")
		}
	})
}

func TestNeedlessRecoveryIsRefused(t *testing.T) {
	inBubble(t, func(c *cluster) {
		all := c.found(3)
		c.stop(all[1:]...)
		empty := c.machine(5)
		all[2].recover, empty.recover = true, true
		c.start(all[2], empty)
		c.wantExit(all[2], "the quorum is not lost: of its voters [0 1 2], [0 2] are running")
		c.wantExit(empty, "has never been in a cluster")
	})
}

package barrier

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/resize"
)

type logStart struct {
	Offset kafka.Offset
	Code   int16
}

// LogStarts asks their leaders where some partitions of a topic start. It has an offset
// and an error for each. Any error but an unknown topic or partition is a passing one.
func (m *Manager) LogStarts(
	ctx context.Context, id kafka.TopicID, partitions []kafka.Partition,
) ([]kafka.Offset, []error) {
	image := m.image.Load()
	meta, led := image.TopicByID(id), map[kafka.NodeID][]int{}
	starts, errs := slices.Repeat([]kafka.Offset{kafka.NoOffset}, len(partitions)), make([]error, len(partitions))
	for i, partition := range partitions {
		switch {
		case meta == nil || !meta.Partitions.Has(partition):
			errs[i] = kerr.UnknownTopicOrPartition
		case meta.Partitions.At(partition).Leader == kafka.NoNode:
			errs[i] = kerr.LeaderNotAvailable
		default:
			leader := meta.Partitions.At(partition).Leader
			led[leader] = append(led[leader], i)
		}
	}
	questions := map[kafka.NodeID]question{}
	for node, places := range led {
		q := question{Index: image.Index(), Topic: id}
		for _, i := range places {
			q.Starts = append(q.Starts, partitions[i])
		}
		questions[node] = q
	}
	for _, reply := range m.calls.AskAll(ctx, questions) {
		told := reply.Response.Starts
		for n, i := range led[reply.Node] {
			if n < len(told) {
				starts[i], errs[i] = told[n].Offset, kerr.ErrorForCode(told[n].Code)
			} else {
				errs[i] = kafka.Errorf(kerr.LeaderNotAvailable, "node %d did not say where partition %d starts: %v",
					reply.Node, partitions[i], reply.Err)
			}
		}
	}
	return starts, errs
}

func (m *Manager) logStart(id kafka.TopicID, index kafka.Partition) logStart {
	p, err := m.replica(id, index)
	if err != nil {
		return logStart{kafka.NoOffset, kafka.Code(err)}
	}
	found, err := p.Find(kafka.NoEpoch, replica.Earliest)
	return logStart{found.Offset, kafka.Code(err)}
}

// Status describes a topic's growths as the whole cluster knows them.
func (m *Manager) Status(ctx context.Context, id kafka.TopicID) (resize.Status, error) {
	if err := m.Controller.ReadIndex(ctx); err != nil {
		return resize.Status{}, err
	}
	image := m.image.Load()
	var reports []resize.Report
	var silent []kafka.NodeID
	if hasBarriers(image.TopicByID(id)) {
		for _, reply := range m.askAll(ctx, question{Index: image.Index(), Topic: id, Report: true}) {
			reports = append(reports, reply.Response.Report)
			if reply.Err != nil {
				silent = append(silent, reply.Node)
			}
		}
	}
	meta := image.TopicByID(id)
	if meta == nil {
		return resize.Status{}, kerr.UnknownTopicID
	}
	status := resize.Summarize(meta, reports)
	status.Silent = silent
	return status, nil
}

func (t *topic) report() (report resize.Report) {
	t.mu.Lock()
	for at, barrier := range t.barriers {
		report.Barriers = append(report.Barriers, resize.BarrierStatus{
			Growth: at.growth, Parent: at.parent, Offset: barrier.Offset, Wait: barrier.Wait,
		})
	}
	clients := maps.Clone(t.clients)
	t.mu.Unlock()
	for id, c := range clients {
		c.mu.Lock()
		if !c.Promised() || !c.LastStale.IsZero() {
			report.Clients = append(report.Clients, resize.ClientStatus{
				Identity: id, Candidates: c.Candidates, LastStale: c.LastStale, Promised: c.Promised(),
			})
		}
		c.mu.Unlock()
	}
	return report
}

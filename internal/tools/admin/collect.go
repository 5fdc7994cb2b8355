package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka/ext"
)

// Options say how to reach the cluster and how deep to look.
type Options struct {
	// NewClient returns a client of the cluster with these further options.
	NewClient func(...kgo.Opt) (*kgo.Client, error)
	// Holds, unless nil, returns what growths withhold from groups. Only Partita has a request for that.
	Holds func(context.Context) ([]ext.Holding, error)
	// Own sends Partita the requests about damage, resizes and load.
	Own SendOwn
	// Timeout bounds each request.
	Timeout time.Duration
	// Topics, unless empty, and ExcludedTopics are patterns for Matches.
	Topics, ExcludedTopics []string
	// Planned are the topics whose hourly traffic is wanted.
	Planned []string
	// Recheck is the pause before a second look at partitions that lack a leader or a replica, in case that is passing.
	Recheck time.Duration
	// SampleBytes is how much may be fetched for samples. With 0, no record is read.
	SampleBytes int64
	// KeepKeys puts the sampled keys themselves into the snapshot, and not only their digests.
	KeepKeys bool
}

// collector fills one snapshot. Its steps run side by side, and each writes fields of its own.
type collector struct {
	Options
	snapshot *Snapshot
	topics   []*Topic           // those that are not excluded
	served   map[kmsg.Key]int16 // the newest version of each API
	unlisted map[string]bool    // the topics that only the log directories name
	tiering  bool               // some broker has been seen to have a bucket

	// Only a Reader sets these.
	shared       *kgo.Client // serves every inquiry
	named        []string    // the only topics to ask about
	chooseGroups func([]*Group) []*Group
	describeAll  bool // also the groups without members, of which the list tells nearly everything

	mu sync.Mutex // for snapshot.Gaps
}

// Collect reads everything that the doctor's rules use. Its error is that of the Metadata request, or of ctx.
func Collect(ctx context.Context, options Options) (*Snapshot, error) {
	c, err := begin(ctx, options)
	if err != nil {
		return nil, err
	}
	topicSettings := sync.OnceFunc(func() { c.topicSettings(ctx) })
	brokerSettings := sync.OnceFunc(func() { c.brokerSettings(ctx) })
	history := func() {
		topicSettings()
		brokerSettings()
		if c.tiering || c.lacks(BrokerSettings) {
			c.localStarts(ctx)
		}
		c.history(ctx, c.ages)
		c.headStarts(ctx)
	}
	together(topicSettings, func() { brokerSettings(); c.ownSources(ctx) },
		func() { c.logDirs(ctx); c.visibility(ctx) }, func() { c.reassignments(ctx) }, func() {
			c.offsetsAndGroups(ctx, func() { c.samples(ctx) }, history)
			c.producers(ctx)
		})
	return c.snapshot, ctx.Err()
}

// Look reads only what a later snapshot needs in its Earlier: leaders, offsets and groups.
func Look(ctx context.Context, options Options) (*Snapshot, error) {
	options.Recheck = 0
	c, err := begin(ctx, options)
	if err != nil {
		return nil, err
	}
	c.offsetsAndGroups(ctx)
	return c.snapshot, ctx.Err()
}

// offsetsAndGroups also runs further steps once the offsets are known. Commits are
// read after the offsets, so that records deleted just behind a commit do not look lost.
func (c *collector) offsetsAndGroups(ctx context.Context, further ...func()) {
	list := sync.OnceFunc(func() { _ = c.groups(ctx) }) // a failure is also a gap
	together(list, func() {
		c.offsets(ctx)
		together(append(further, func() { list(); c.commits(ctx) })...)
	})
}

func together(steps ...func()) {
	var running sync.WaitGroup
	for _, step := range steps {
		running.Go(step)
	}
	running.Wait()
}

func begin(ctx context.Context, options Options) (*collector, error) {
	c := &collector{Options: options}
	client, err := c.newClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := c.metadata(ctx, client); err != nil {
		return nil, err
	}
	ailing := func(t *Topic) bool { return slices.ContainsFunc(t.Partitions, (*Partition).Ailing) }
	if c.Recheck > 0 && slices.ContainsFunc(c.topics, ailing) {
		select {
		case <-time.After(c.Recheck):
		case <-ctx.Done():
		}
		if err := c.metadata(ctx, client); err != nil {
			return nil, err
		}
	}
	return c, c.versions(ctx, client)
}

func (c *collector) metadata(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.AllowAutoTopicCreation = false
	for _, name := range c.named {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	s := &Snapshot{
		Taken: time.Now().Truncate(time.Millisecond), ClusterID: text(reply.ClusterID), Software: Kafka,
		Gaps: map[Source]Gap{},
	}
	for _, b := range reply.Brokers {
		s.Brokers = append(s.Brokers, &Broker{ID: b.NodeID, Rack: text(b.Rack)})
	}
	for _, listed := range reply.Topics {
		if t := newTopic(listed); t != nil {
			t.Excluded = !c.chosen(t.Name)
			s.Topics = append(s.Topics, t)
		} else if len(c.named) > 0 {
			return cmp.Or(kerr.ErrorForCode(listed.ErrorCode), error(kerr.UnknownTopicOrPartition))
		}
	}
	slices.SortFunc(s.Brokers, func(x, y *Broker) int { return cmp.Compare(x.ID, y.ID) })
	slices.SortFunc(s.Topics, func(x, y *Topic) int { return strings.Compare(x.Name, y.Name) })
	c.snapshot = s
	c.topics = slices.DeleteFunc(slices.Clone(s.Topics), func(t *Topic) bool { return t.Excluded })
	return kerr.ErrorForCode(reply.ErrorCode)
}

func (c *collector) chosen(topic string) bool {
	return (len(c.Topics) == 0 || Matches(topic, c.Topics...)) && !Matches(topic, c.ExcludedTopics...)
}

// newTopic returns nil for a topic that is listed without all its partitions, as one that is being
// created or deleted may be.
func newTopic(listed kmsg.MetadataResponseTopic) *Topic {
	t := &Topic{
		Name: text(listed.Topic), ID: listed.TopicID, Internal: listed.IsInternal,
		Partitions: make([]*Partition, len(listed.Partitions)),
	}
	for _, p := range listed.Partitions {
		if p.Partition >= 0 && int(p.Partition) < len(t.Partitions) {
			t.Partitions[p.Partition] = &Partition{
				Number: p.Partition, Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR,
				OfflineReplicas: p.OfflineReplicas,
			}
		}
	}
	if len(t.Partitions) == 0 || slices.Contains(t.Partitions, nil) {
		return nil
	}
	return t
}

// versions learns which APIs are served, and from that what the brokers are: the protocol has no version string.
func (c *collector) versions(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "partita-doctor", "1"
	reply, err := request.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	c.served = map[kmsg.Key]int16{}
	for _, api := range reply.ApiKeys {
		c.served[kmsg.Key(api.ApiKey)] = api.MaxVersion
	}
	if c.serves(kmsg.LeaderAndISR) && !c.serves(kmsg.DescribeQuorum) {
		c.snapshot.Software = KafkaZooKeeper
	}
	c.snapshot.OffersShareGroups = OffersShareGroups(reply)
	c.snapshot.CapsMinISR = c.served[kmsg.Produce] >= 10 || c.served[kmsg.Fetch] >= 16 // both came with 3.7
	return kerr.ErrorForCode(reply.ErrorCode)
}

func (c *collector) serves(api kmsg.Key) bool {
	_, served := c.served[api]
	return served
}

func text(optional *string) string {
	if optional == nil {
		return ""
	}
	return *optional
}

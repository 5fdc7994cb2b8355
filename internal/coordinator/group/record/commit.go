package record

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/coordinator/extra"
	"github.com/partita-log/partita/internal/kafka"
)

// Commit sets a group's committed offset in a partition, or removes it.
type Commit struct {
	Group     string
	Partition kafka.TopicPartition
	Value     *OffsetAndMetadata // nil removes
}

// OffsetAndMetadata is a committed offset and what came with it.
type OffsetAndMetadata struct {
	TopicID     kafka.TopicID // tells the topic from a later one of the same name
	Offset      kafka.Offset
	LeaderEpoch kafka.Epoch
	Metadata    string
	CommittedAt kafka.Timestamp
	// ExpiresAt is set by clients old enough to choose their own retention, and
	// is otherwise NoTimestamp.
	ExpiresAt kafka.Timestamp
}

// Encode returns the record in Kafka's OffsetCommit layout.
func (c Commit) Encode(layout extra.Layout) Raw {
	key := kmsg.OffsetCommitKey{
		Version:   kindCommit,
		Group:     c.Group,
		Topic:     c.Partition.Topic,
		Partition: int32(c.Partition.Partition),
	}
	raw := Raw{Key: key.AppendTo(make([]byte, 0, c.keySize()))}
	if c.Value == nil {
		return raw
	}
	value := kmsg.OffsetCommitValue{
		Version:         commitVersion,
		Offset:          int64(c.Value.Offset),
		LeaderEpoch:     int32(c.Value.LeaderEpoch),
		Metadata:        c.Value.Metadata,
		CommitTimestamp: int64(c.Value.CommittedAt),
		TopicID:         c.Value.TopicID,
	}
	switch expiry := c.Value.ExpiresAt; {
	case expiry == kafka.NoTimestamp:
	case layout == extra.InHeaders && c.Value.LeaderEpoch == kafka.NoEpoch:
		value.Version = expiringCommitVersion
		value.ExpireTimestamp = int64(expiry)
		topicIDField.Put(layout, &value.UnknownTags, &raw.Headers, kbin.AppendUuid(nil, c.Value.TopicID))
	default:
		expiryField.Put(layout, &value.UnknownTags, &raw.Headers, kbin.AppendInt64(nil, int64(expiry)))
	}
	raw.Value = value.AppendTo(make([]byte, 0, c.valueSize()))
	return raw
}

// Size bounds the bytes that Encode returns, without encoding.
func (c Commit) Size() int { return c.keySize() + c.valueSize() }

func (c Commit) keySize() int {
	const fixed = 10
	return fixed + len(c.Group) + len(c.Partition.Topic)
}

func (c Commit) valueSize() int {
	const fixed = 70 // with an expiry, in either layout
	if c.Value == nil {
		return 0
	}
	return fixed + len(c.Value.Metadata)
}

func decodeCommit(raw Raw) (Entry, error) {
	var key kmsg.OffsetCommitKey
	if err := key.ReadFrom(raw.Key); err != nil {
		return nil, fmt.Errorf("read a commit's key: %w", err)
	}
	commit := Commit{
		Group: key.Group, Partition: kafka.TopicPartition{Topic: key.Topic, Partition: kafka.Partition(key.Partition)},
	}
	if raw.Value == nil {
		return commit, nil
	}
	var err error
	commit.Value, err = decodeOffset(raw)
	if err != nil {
		return nil, fmt.Errorf("read the commit of group %q on %q: %w", key.Group, commit.Partition, err)
	}
	return commit, nil
}

func decodeOffset(raw Raw) (*OffsetAndMetadata, error) {
	if err := checkVersion(raw.Value, commitVersion, expiringCommitVersion); err != nil {
		return nil, err
	}
	var value kmsg.OffsetCommitValue
	if err := value.ReadFrom(raw.Value); err != nil {
		return nil, err
	}
	committed := &OffsetAndMetadata{
		TopicID:     value.TopicID,
		Offset:      kafka.Offset(value.Offset),
		LeaderEpoch: kafka.Epoch(value.LeaderEpoch),
		Metadata:    value.Metadata,
		CommittedAt: kafka.Timestamp(value.CommitTimestamp),
		ExpiresAt:   kafka.NoTimestamp,
	}
	if value.Version == expiringCommitVersion {
		field, _ := topicIDField.Find(&value.UnknownTags, raw.Headers)
		reader := kbin.Reader{Src: field}
		committed.TopicID = reader.Uuid()
		committed.LeaderEpoch = kafka.NoEpoch
		committed.ExpiresAt = kafka.Timestamp(value.ExpireTimestamp)
		return committed, reader.Complete()
	}
	field, found := expiryField.Find(&value.UnknownTags, raw.Headers)
	if !found {
		return committed, nil
	}
	reader := kbin.Reader{Src: field}
	committed.ExpiresAt = kafka.Timestamp(reader.Int64())
	return committed, reader.Complete()
}

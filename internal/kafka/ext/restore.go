package ext

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The requests about deleted topics.
const (
	ListDeletedTopics kmsg.Key = 32020
	RestoreTopic      kmsg.Key = 32021
)

// DeletedQuery asks any node which deleted topics can be restored from the bucket.
type DeletedQuery struct {
	Topic string `json:"topic,omitempty"` // empty for all that the caller may describe
}

func (DeletedQuery) Key() kmsg.Key        { return ListDeletedTopics }
func (DeletedQuery) Reply() *DeletedReply { return new(DeletedReply) }

// DeletedReply has the topics in the order of their deletion.
type DeletedReply struct {
	Outcome
	Topics []DeletedTopic `json:"topics"`
}

// DeletedTopic is one whose records are still in the bucket.
type DeletedTopic struct {
	Name       string    `json:"name"`
	ID         string    `json:"id"`
	Partitions int       `json:"partition_count"`
	DeletedAt  time.Time `json:"deleted_at"`
	KeptUntil  time.Time `json:"kept_until"`
	// RestoresTo is a time before which the bucket has every acknowledged record, or nil if none is known.
	RestoresTo *time.Time `json:"restores_to"`
}

// RestoreQuery asks any node to bring back a deleted topic. It may be repeated.
type RestoreQuery struct {
	Topic string `json:"topic"`
	ID    string `json:"id"`
	As    string `json:"as,omitempty"` // empty for its old name
}

func (RestoreQuery) Key() kmsg.Key        { return RestoreTopic }
func (RestoreQuery) Reply() *RestoreReply { return new(RestoreReply) }

// RestoreReply comes once the topic exists. Its leaders serve it when they have its records.
type RestoreReply struct{ Outcome }

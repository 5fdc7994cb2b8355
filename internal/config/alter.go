package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka"
)

// maxStoredBytes bounds the names and values stored for one topic, node or
// cluster. Their count is bounded by the table, as no other name is stored.
const maxStoredBytes = 64 << 10

// Change is one edit of a stored setting. A deletion ignores Value.
type Change struct {
	Name  string
	Op    kmsg.IncrementalAlterConfigOp
	Value string
}

// CheckTopic returns INVALID_CONFIG unless a topic may have these settings.
func (b *Broker) CheckTopic(own Overrides) error {
	err := checkStored(own, topicSetting)
	if err == nil {
		topic := b.Topic(own)
		err = cmp.Or(topic.checkCompactionLags(""), topic.checkTiering(b.Remote))
	}
	if err != nil {
		return kafka.Errorf(kerr.InvalidConfig, "%v", err)
	}
	return nil
}

// AlterTopic returns a topic's settings after the changes, or a refusal with Kafka's code.
func (b *Broker) AlterTopic(current Overrides, changes []Change) (Overrides, error) {
	next, err := apply(current, changes, topicSetting, b.layers)
	if err != nil {
		return nil, err
	}
	return next, b.CheckTopic(next)
}

// AlterNode is AlterTopic for the broker settings stored for this node.
func (b *Broker) AlterNode(current Overrides, changes []Change) (Overrides, error) {
	if slices.ContainsFunc(changes, func(c Change) bool { return c.Name == minInsyncName }) {
		// A partition's guarantee would change whenever its leader did.
		return nil, kafka.Errorf(kerr.InvalidConfig, "%s cannot differ by node; set it for a topic or for the cluster",
			minInsyncName)
	}
	below := layers{cluster: b.layers.cluster, static: b.layers.static}
	next, err := apply(current, changes, brokerSetting, below)
	if err != nil {
		return nil, err
	}
	return next, checkDynamic(next, layers{next, below.cluster, below.static})
}

// AlterCluster is AlterTopic for the broker settings stored for every node.
func (b *Broker) AlterCluster(current Overrides, changes []Change) (Overrides, error) {
	below := layers{static: b.layers.static}
	next, err := apply(current, changes, brokerSetting, below)
	if err != nil {
		return nil, err
	}
	return next, checkDynamic(next, layers{cluster: next, static: below.static})
}

// finder looks a name up in one of the tables.
type finder func(name string) (*setting, error)

// apply makes the changes on a copy of current. A list that is not set yet
// starts from the value that it inherits from below. Nothing hollow is kept,
// except a safeguard that the changes set, for checkStored to refuse.
func apply(current Overrides, changes []Change, find finder, below layers) (Overrides, error) {
	next := make(Overrides, len(current))
	maps.Copy(next, current)
	maps.DeleteFunc(next, func(name, raw string) bool {
		row, _ := find(name)
		return row.isHollowAs(raw)
	})
	for _, change := range changes {
		switch change.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			next[change.Name] = change.Value
		case kmsg.IncrementalAlterConfigOpDelete:
			delete(next, change.Name)
		case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
			edited, err := editList(next, change, find, below)
			if err != nil {
				return nil, kafka.Errorf(kerr.InvalidConfig, "%v", err)
			}
			next[change.Name] = edited
		default:
			return nil, kafka.Errorf(kerr.InvalidRequest,
				"operation %d on %s is none of set, delete, append and subtract", change.Op, quote(change.Name))
		}
		if row, _ := find(change.Name); row.isHollowAs(next[change.Name]) && row.ofTopics {
			delete(next, change.Name)
		}
	}
	return next, nil
}

func editList(current Overrides, change Change, find finder, below layers) (string, error) {
	row, err := find(change.Name)
	if err != nil {
		return "", err
	}
	if row.kind != list {
		return "", fmt.Errorf("%s is not a list, so it can only be set or deleted", row.name)
	}
	if err := row.checkLength(change.Value); err != nil {
		return "", err
	}
	old, isSet := current[row.name]
	if inherited := below.trace(row.synonyms); !isSet && len(inherited) > 0 {
		old = inherited[0].text
	}
	operands := items(change.Value)
	if change.Op == kmsg.IncrementalAlterConfigOpAppend {
		return strings.Join(items(strings.Join(append(items(old), operands...), ",")), ","), nil
	}
	slices.Sort(operands)
	return strings.Join(slices.DeleteFunc(items(old), func(item string) bool {
		_, found := slices.BinarySearch(operands, item)
		return found
	}), ","), nil
}

// checkDynamic checks the broker settings to be stored, which make up one of the
// given layers. For brokers, unlike topics, Kafka's code is INVALID_REQUEST.
func checkDynamic(stored Overrides, all layers) error {
	err := checkStored(stored, dynamicSetting)
	if err == nil {
		defaults := all.topicDefaults()
		err = cmp.Or(defaults.checkCompactionLags(cleanerPrefix), defaults.checkLocalRetention("log."))
	}
	if err != nil {
		return kafka.Errorf(kerr.InvalidRequest, "%v", err)
	}
	return nil
}

func dynamicSetting(name string) (*setting, error) {
	row, err := brokerSetting(name)
	switch {
	case err != nil || row.dynamic:
		return row, err
	case row.synonyms[0].dynamic:
		return nil, fmt.Errorf("%s cannot change while the node runs, but %s can", name, row.synonyms[0].name)
	default:
		return nil, fmt.Errorf("%s cannot change while the node runs", name)
	}
}

func checkStored(stored Overrides, find finder) error {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		row, err := find(name)
		if err != nil {
			return err
		}
		canonical, err := row.parse(stored[name])
		if err == nil {
			err = row.checkSafeguard(canonical)
		}
		if err != nil {
			return err
		}
		size += len(name) + len(stored[name])
	}
	if size > maxStoredBytes {
		return fmt.Errorf("the settings would take %d bytes; the limit is %d", size, maxStoredBytes)
	}
	return nil
}

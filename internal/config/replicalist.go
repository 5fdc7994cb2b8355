package config

import (
	"fmt"
	"strings"
)

// ReplicaList names replicas of one topic: all of them as "*", or some as "PARTITION:NODE,...".
// It is a string so that a Topic can be compared.
type ReplicaList string

// newReplicaList gives each item of a checked list the one spelling that Has looks for.
func newReplicaList(canonical string) ReplicaList {
	replicas := filledItems(canonical)
	for i, item := range replicas {
		if partition, node, ok := strings.Cut(item, ":"); ok {
			replicas[i] = fmt.Sprintf("%d:%d", number(partition), number(node))
		}
	}
	return ReplicaList(strings.Join(replicas, ","))
}

// Has reports whether the list names a node's replica of a partition.
func (l ReplicaList) Has(partition, node int32) bool {
	if l == "" || l == "*" {
		return l == "*"
	}
	all, item := string(l), fmt.Sprintf(",%d:%d,", partition, node)
	first := item[1:]
	last := item[:len(item)-1]
	only := item[1 : len(item)-1]
	return all == only || strings.HasPrefix(all, first) || strings.HasSuffix(all, last) || strings.Contains(all, item)
}

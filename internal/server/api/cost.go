package api

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/memory"
	"github.com/partita-log/partita/internal/coordinator/group"
	"github.com/partita-log/partita/internal/server/api/shape"
	"github.com/partita-log/partita/internal/server/network"
)

// What the parts of a request take in memory, from its decoding to its reply.
const (
	entryCost   = 512
	numberCost  = 128
	tagCost     = 512
	tagByteCost = 64
	// maxRequestCost admits 100,000 topics of one partition each.
	maxRequestCost = 128 << 20
	// requestShare is the part of a memory limit that one request may take.
	requestShare = 8

	// Some replies are as large as what they describe, whatever their requests.
	partitionCost   = 256
	listedTopicCost = 128      // in Metadata, whose partitions cost nothing
	resultCost      = 320      // of a partition in a fetch
	settingsCost    = 16 << 10 // of one resource
	descriptionCost = 1 << 20
)

func affordableCost() int { return int(min(maxRequestCost, memory.Limit()/requestShare)) }

// shapesOf learns the layout of each version on its first use.
func shapesOf(key kmsg.Key, newest int16) (shapes []func() *shape.Shape) {
	for version := range newest + 1 {
		shapes = append(shapes, sync.OnceValue(func() *shape.Shape { return shape.Of(key, version) }))
	}
	return shapes
}

// reserve waits for the memory that a request will take.
// It refuses one that would take too much, or that has forged counts.
func (s *Server) reserve(ctx context.Context, to *route, r *request) error {
	if to.unlisted { // JSON, in which an empty name takes three bytes
		return r.frame.Reserve(ctx, descriptionCost+len(r.in.Src)/3*numberCost)
	}
	size, cost, err := r.measure(to, s.maxCost)
	if err != nil {
		return err
	}
	return r.frame.Reserve(ctx, cost+s.replyCost(r, size))
}

func (r *request) measure(to *route, maxCost int) (size shape.Size, cost int, err error) {
	size, whole := to.shapes[r.version]().Measure(r.in.Src)
	if !whole {
		return size, 0, r.malformed(kbin.ErrNotEnoughData)
	}
	cost = size.Entries*entryCost + size.Numbers*numberCost
	if r.key != kmsg.Produce { // which copies no records and skips tags
		cost += 2*len(r.in.Src) + size.Tags*tagCost + size.TagBytes*tagByteCost
	}
	if cost > maxCost {
		return size, 0, fmt.Errorf("a %s request with %d entries and %d tagged fields would take more than %d MiB of "+
			"memory; send less at a time",
			r.key.Name(), size.Entries+size.Numbers, size.Tags, maxCost>>20)
	}
	return size, cost, nil
}

func (s *Server) replyCost(r *request, size shape.Size) int {
	switch r.key {
	case kmsg.Produce, kmsg.Fetch, kmsg.ListOffsets:
		return 0
	case kmsg.Metadata:
		return listedTopicCost * s.unnamedTopics(r)
	case kmsg.DescribeLogDirs, kmsg.ElectLeaders:
		return partitionCost * s.Image().PartitionCount()
	case kmsg.DescribeConfigs:
		return settingsCost * size.Entries
	case kmsg.DescribeClientQuotas:
		return entryCost * s.Image().Quotas().Len()
	case kmsg.DescribeACLs, kmsg.DeleteACLs:
		return entryCost * s.Image().ACLs().Len()
	case kmsg.DescribeUserSCRAMCredentials:
		return entryCost * s.Image().Users().Len()
	case kmsg.OffsetFetch:
		return descriptionCost
	default:
		if name := r.key.Name(); strings.Contains(name, "Describe") || strings.HasPrefix(name, "List") {
			return descriptionCost
		}
		return 0
	}
}

// unnamedTopics is at least the number that the reply to a Metadata request lists without the request naming them.
// It looks only into a request that is small.
func (s *Server) unnamedTopics(r *request) int {
	req := kmsg.MetadataRequest{Version: r.version}
	if len(r.in.Src) > network.FreeBytes/16 || req.ReadFrom(r.in.Src) != nil || asksForAll(&req) {
		return s.Image().TopicCount()
	}
	return 0
}

// parking has a request give back its memory once it waits for other members of its group, who may
// need that to send theirs.
func (r *request) parking(ctx context.Context) context.Context {
	if r.key != kmsg.JoinGroup && r.key != kmsg.SyncGroup {
		return ctx
	}
	return group.WhenParked(ctx, func() {
		r.in.Src = nil
		r.frame.Parked()
	})
}

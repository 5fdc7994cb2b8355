package api

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/kafka/ext"
)

// vouchedKeys are all that the console may send for a visitor. None changes anything that the visitor names.
var vouchedKeys = []kmsg.Key{
	kmsg.ApiVersions, kmsg.Metadata, kmsg.DescribeCluster, kmsg.DescribeQuorum, kmsg.DescribeConfigs,
	kmsg.DescribeLogDirs,
	kmsg.ListPartitionReassignments, kmsg.ListOffsets, kmsg.Fetch, kmsg.DescribeProducers,
	kmsg.FindCoordinator, kmsg.ListGroups, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe, kmsg.OffsetFetch,
	kmsg.ShareGroupDescribe, kmsg.DescribeShareGroupOffsets, kmsg.StreamsGroupDescribe,
	ext.DescribeGrowth, ext.DescribeHolds, ext.DescribeDamage, ext.DescribeLoad, ext.DescribeBucket,
}

// checkVouched keeps the console read-only, whatever its visitor's ACLs allow.
func (c *caller) checkVouched(key kmsg.Key) error {
	if c.vouched && !slices.Contains(vouchedKeys, key) {
		return fmt.Errorf("the console is read-only, and may not send a %s request", key.Name())
	}
	return nil
}

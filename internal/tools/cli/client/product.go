package client

import (
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/config"
)

// IsPartita reports whether the cluster is Partita. That takes no ACL.
func (c *Conn) IsPartita(ctx context.Context) (bool, error) {
	brokers, err := c.brokers(ctx)
	if err != nil {
		return false, err
	}
	err = kerr.BrokerNotAvailable
	for _, broker := range brokers.NodeIDs() {
		var found bool
		found, err = c.hasSetting(ctx, broker, config.VersionName)
		if !IsOutage(err) {
			return found, err
		}
	}
	return false, err
}

// hasSetting asks for one setting alone. Partita shows its version to anyone, so a refusal comes from another broker.
func (c *Conn) hasSetting(ctx context.Context, broker int32, name string) (bool, error) {
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: strconv.Itoa(int(broker)),
		ConfigNames: []string{name},
	}}}
	reply, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return false, err
	}
	for _, resource := range reply.Resources {
		if resource.ErrorCode != 0 && resource.ErrorCode != kerr.ClusterAuthorizationFailed.Code {
			return false, kerr.ErrorForCode(resource.ErrorCode)
		}
		if slices.ContainsFunc(resource.Configs, func(setting kmsg.DescribeConfigsResponseResourceConfig) bool {
			return setting.Name == name
		}) {
			return true, nil
		}
	}
	return false, nil
}

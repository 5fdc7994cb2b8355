package client

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// VersionSetting is the read-only broker setting that only Partita has.
const VersionSetting = "partita.version"

// IsPartita reports whether the cluster is Partita. Where ACLs are on, that takes DescribeConfigs on the cluster.
func (c *Conn) IsPartita(ctx context.Context) (bool, error) {
	brokers, err := c.Admin.ListBrokers(ctx)
	if err != nil {
		return false, err
	}
	err = kerr.BrokerNotAvailable
	for _, broker := range brokers.NodeIDs() {
		var found bool
		if found, err = c.hasSetting(ctx, broker, VersionSetting); !IsOutage(err) {
			return found, err
		}
	}
	return false, err
}

func (c *Conn) hasSetting(ctx context.Context, broker int32, name string) (bool, error) {
	described, err := c.Admin.DescribeBrokerConfigs(ctx, broker)
	for _, resource := range described {
		if resource.Err != nil {
			return false, resource.Err
		}
		if slices.ContainsFunc(resource.Configs, func(setting kadm.Config) bool { return setting.Key == name }) {
			return true, nil
		}
	}
	return false, err
}

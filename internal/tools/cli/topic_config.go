package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

func topicConfigCommand(c *cluster) *cobra.Command {
	var set, remove []string
	command := &cobra.Command{
		Use:   "config TOPIC",
		Short: "Show or change a topic's settings",
		Long: "Show all of a topic's settings, or change some. " +
			"The changes of one command apply together or not at all.",
		Example: `  partita topic config orders
  partita topic config orders --set retention.ms=3600000 --set cleanup.policy=compact,delete
  partita topic config orders --delete retention.ms`,
		Args: oneName("topic"),
		RunE: func(command *cobra.Command, args []string) error {
			change, err := parseSettingsChange(args[0], set, remove)
			if err != nil {
				return err
			}
			return c.do(command.Context(), func(ctx context.Context, conn *client.Conn) error {
				settings, err := topicSettings(ctx, conn, args[0])
				if err != nil {
					return err
				}
				if len(set)+len(remove) == 0 {
					return showSettings(c.out, args[0], settings)
				}
				if err := change.apply(ctx, conn, settings); err != nil {
					return err
				}
				return render.Report(c.out, change, change.text)
			})
		},
	}
	command.Flags().StringArrayVar(&set, "set", nil, "set `KEY=VALUE`; repeatable")
	command.Flags().StringSliceVar(&remove, "delete", nil, "return `KEY` to its default; repeatable")
	return command
}

type topicSetting struct {
	Name   string  `json:"name"`
	Value  *string `json:"value"`
	Source string  `json:"source"`
}

const sourceDefault = "default"

var sourceNames = map[kmsg.ConfigSource]string{
	kmsg.ConfigSourceDynamicTopicConfig:         "topic",
	kmsg.ConfigSourceDynamicBrokerConfig:        "broker",
	kmsg.ConfigSourceStaticBrokerConfig:         "broker",
	kmsg.ConfigSourceDynamicDefaultBrokerConfig: "cluster",
}

func topicSettings(ctx context.Context, conn *client.Conn, topic string) ([]topicSetting, error) {
	described, err := conn.TopicSettings(ctx, topic)
	settings := make([]topicSetting, len(described))
	for i, setting := range described {
		settings[i] = topicSetting{
			Name: setting.Key, Value: setting.Value, Source: cmp.Or(sourceNames[setting.Source], sourceDefault),
		}
	}
	slices.SortFunc(settings, func(a, b topicSetting) int { return cmp.Compare(a.Name, b.Name) })
	return settings, err
}

func showSettings(out *render.Output, topic string, settings []topicSetting) error {
	result := struct {
		Name     string         `json:"name"`
		Settings []topicSetting `json:"settings"`
	}{topic, settings}
	return render.Report(out, result, func(page *render.Page) { settingsTable(page, settings) })
}

func settingsTable(page *render.Page, settings []topicSetting) {
	rows := make([][]string, len(settings))
	for i, setting := range settings {
		rows[i] = []string{setting.Name, *cmp.Or(setting.Value, new("")), setting.Source}
	}
	page.Table([]string{"SETTING", "VALUE", "SOURCE"}, rows)
}

type settingsChange struct {
	Topic   string            `json:"name"`
	Set     map[string]string `json:"set"`
	Deleted []string          `json:"deleted"`
}

func parseSettingsChange(topic string, set, remove []string) (settingsChange, error) {
	change := settingsChange{Topic: topic, Set: map[string]string{}, Deleted: []string{}}
	change.Deleted = append(change.Deleted, slices.Compact(slices.Sorted(slices.Values(remove)))...)
	pairs, err := parsePairs("set", set)
	for _, setting := range pairs {
		if slices.Contains(remove, setting.key) {
			return change, render.Invalid("%q is given to both --set and --delete; choose one", setting.key)
		}
		change.Set[setting.key] = setting.value
	}
	return change, err
}

func (c settingsChange) apply(ctx context.Context, conn *client.Conn, current []topicSetting) error {
	var edits []kadm.AlterConfig
	for _, name := range c.Deleted {
		// Brokers accept the deletion of any name, which would hide a typing mistake.
		if !slices.ContainsFunc(current, func(s topicSetting) bool { return s.Name == name }) {
			return render.Invalid("topics have no setting %q; %s lists them",
				name, render.Command("topic config", c.Topic))
		}
		edits = append(edits, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: name})
	}
	var settings []pair
	for _, name := range slices.Sorted(maps.Keys(c.Set)) {
		settings = append(settings, pair{key: name, value: c.Set[name]})
		edits = append(edits, kadm.AlterConfig{Op: kadm.SetConfig, Name: name, Value: new(c.Set[name])})
	}
	if err := refuseWithoutEffect(ctx, conn, settings); err != nil {
		return err
	}
	replies, err := conn.Admin.AlterTopicConfigs(ctx, edits, c.Topic)
	if err == nil {
		_, err = replies.On(c.Topic, func(reply *kadm.AlterConfigsResponse) error {
			return admin.Refusal(reply.Err, reply.ErrMessage)
		})
	}
	return conn.Explain(fmt.Sprintf("change the settings of topic %q", c.Topic), err)
}

// refuseWithoutEffect stops at settings that Partita would take and drop. It does that for the
// sake of tools that copy topics, but someone who types one must not be told that it is set.
func refuseWithoutEffect(ctx context.Context, conn *client.Conn, settings []pair) error {
	var idle []string
	for _, setting := range settings {
		if config.WithoutEffect(setting.key, setting.value) {
			idle = append(idle, setting.key+"="+setting.value)
		}
	}
	if len(idle) == 0 {
		return nil
	}
	isPartita, err := conn.IsPartita(ctx)
	if err != nil || !isPartita {
		return conn.Explain("tell whether the cluster is Partita", err)
	}
	return render.Invalid("%s would have no effect in Partita, so nothing was changed; leave that out",
		strings.Join(idle, " and "))
}

func (c settingsChange) text(page *render.Page) {
	for _, name := range slices.Sorted(maps.Keys(c.Set)) {
		page.Line("Set %s=%s on topic %s.", name, c.Set[name], c.Topic)
	}
	for _, name := range c.Deleted {
		page.Line("Returned %s to its default on topic %s.", name, c.Topic)
	}
}

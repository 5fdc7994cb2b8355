package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/cluster/controller"
	"github.com/partita-log/partita/internal/config"
)

// A topic setting without effect is not refused, because MirrorMaker would then copy no topic that has one.
// It is not stored either, so every reply shows the value that is in force, and the log says what was dropped.

// dropSettingsWithoutEffect takes such settings out of new topics, and returns their names by topic.
func dropSettingsWithoutEffect(topics []controller.NewTopic) map[string][]string {
	dropped := map[string][]string{}
	for _, topic := range topics {
		for name, value := range topic.Settings {
			if value != nil && config.WithoutEffect(name, *value) {
				dropped[topic.Name] = append(dropped[topic.Name], name)
				delete(topic.Settings, name)
			}
		}
	}
	return dropped
}

func (s *Server) warnOfDropped(topic string, names []string) {
	if len(names) > 0 {
		slices.Sort(names)
		s.Logger.Warn("these topic settings have no effect in Partita, and were not set",
			"topic", topic, "settings", names)
	}
}

// warnOfIdleChanges is for an alteration that has succeeded.
func (s *Server) warnOfIdleChanges(a alteration) {
	isTopic := a.kind == kmsg.ConfigResourceTypeTopic
	var names []string
	for _, change := range a.changes {
		switch {
		case change.Op == kmsg.IncrementalAlterConfigOpDelete:
		case isTopic && config.WithoutEffect(change.Name, change.Value), !isTopic && config.IsIdle(change.Name):
			names = append(names, change.Name)
		}
	}
	if isTopic {
		s.warnOfDropped(a.name, names)
	} else if len(names) > 0 {
		s.Logger.Info("these settings have no effect in Partita", "settings", names)
	}
}

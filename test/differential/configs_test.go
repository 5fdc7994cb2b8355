package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var configScenarios = []scenario{
	{name: "describe configs", apis: about(kmsg.DescribeConfigs), run: describeConfigsScenario},
	{name: "alter configs", apis: about(kmsg.AlterConfigs), run: alterConfigsScenario},
	{name: "alter configs incrementally", apis: about(kmsg.IncrementalAlterConfigs), run: alterIncrementallyScenario},
	{
		name: "broker configs", apis: about(kmsg.IncrementalAlterConfigs, kmsg.AlterConfigs), run: brokerConfigs,
		alone: true,
	},
	{name: "list config resources", apis: about(kmsg.ListConfigResources), run: listConfigResources},
}

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func topicResource(name string) resource { return resource{kmsg.ConfigResourceTypeTopic, name} }

var (
	thisBroker  = resource{kmsg.ConfigResourceTypeBroker, "1"}
	otherBroker = resource{kmsg.ConfigResourceTypeBroker, "7"}
	badBroker   = resource{kmsg.ConfigResourceTypeBroker, "one"}
	allBrokers  = resource{kmsg.ConfigResourceTypeBroker, ""}
	unknownKind = resource{99, "x"}
)

func describeConfigs(r resource, names ...string) *kmsg.DescribeConfigsRequest {
	return &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names},
		},
	}
}

func withSynonyms(req *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsRequest {
	req.IncludeSynonyms = true
	return req
}

// alterConfigs replaces a resource's settings with pairs of name and value.
func alterConfigs(r resource, settings ...string) *kmsg.AlterConfigsRequest {
	altered := kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name}
	for pair := range slices.Chunk(settings, 2) {
		altered.Configs = append(altered.Configs, kmsg.AlterConfigsRequestResourceConfig{
			Name: pair[0], Value: &pair[1],
		})
	}
	return &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{altered}}
}

type edit = kmsg.IncrementalAlterConfigsRequestResourceConfig

func set(name, value string) edit {
	return edit{Name: name, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value}
}

func unset(name string) edit { return edit{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete} }

func appendTo(name, value string) edit {
	return edit{Name: name, Op: kmsg.IncrementalAlterConfigOpAppend, Value: &value}
}

func subtract(name, value string) edit {
	return edit{Name: name, Op: kmsg.IncrementalAlterConfigOpSubtract, Value: &value}
}

func alterIncrementally(r resource, edits ...edit) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{
		Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: r.kind, ResourceName: r.name, Configs: edits},
		},
	}
}

func describeConfigsScenario(s *session) {
	t := topicResource(s.topic("t", 1, "retention.ms", "86400000", "cleanup.policy", "compact").name)
	s.do("whole topic", withSynonyms(describeConfigs(t)))
	s.do("chosen names", describeConfigs(t, "retention.ms", "segment.bytes", "no.such.setting"))
	s.do("empty list of names", describeConfigs(t, []string{}...))
	s.do("internal topic",
		describeConfigs(topicResource(offsetsTopic), "cleanup.policy", "segment.bytes", "compression.type"))

	documented := describeConfigs(t, "retention.ms")
	documented.IncludeDocumentation = true
	s.do("documentation", documented)

	s.do("broker", withSynonyms(describeConfigs(thisBroker, "num.partitions", "message.max.bytes", "log.retention.ms",
		"log.retention.hours", "log.cleanup.policy", "log.segment.bytes", "auto.create.topics.enable",
		"delete.topic.enable",
		"group.min.session.timeout.ms", "offsets.retention.minutes", "compression.type", "ssl.key.password")))
	s.do("cluster defaults", describeConfigs(allBrokers, "message.max.bytes"))
	s.do("unknown topic", describeConfigs(topicResource(s.missing().name)))
	s.do("invalid topic", describeConfigs(topicResource("in valid")))
	s.do("other broker", describeConfigs(otherBroker))
	s.do("bad broker id", describeConfigs(badBroker))
	s.do("unknown kind", describeConfigs(unknownKind))
}

func alterConfigsScenario(s *session) {
	t := topicResource(s.topic("t", 1, "retention.ms", "86400000").name)
	step := func(label string, req *kmsg.AlterConfigsRequest) {
		s.do(label, req)
		s.do("after "+label, describeConfigs(t, "retention.ms", "cleanup.policy", "segment.ms"))
	}
	step("replace", alterConfigs(t, "cleanup.policy", "compact", "segment.ms", "60000"))
	step("unknown name", alterConfigs(t, "segment.ms", "1000", "no.such.setting", "1"))
	step("bad value", alterConfigs(t, "segment.ms", "often"))
	step("name twice", alterConfigs(t, "segment.ms", "1000", "segment.ms", "2000"))

	null := alterConfigs(t, "segment.ms", "")
	null.Resources[0].Configs[0].Value = nil
	step("null value", null)
	trial := alterConfigs(t, "segment.ms", "1000")
	trial.ValidateOnly = true
	step("validate only", trial)
	step("clear", alterConfigs(t))

	s.do("unknown topic", alterConfigs(topicResource(s.missing().name), "segment.ms", "1000"))
	s.do("other broker", alterConfigs(otherBroker))
	s.do("unknown kind", alterConfigs(unknownKind))
}

func alterIncrementallyScenario(s *session) {
	topic := s.topic("t", 1)
	t := topicResource(topic.name)
	step := func(label string, req *kmsg.IncrementalAlterConfigsRequest) {
		s.do(label, req)
		s.do("after "+label,
			describeConfigs(t, "retention.ms", "cleanup.policy", "min.cleanable.dirty.ratio", "preallocate"))
	}
	step("set", alterIncrementally(t, set("retention.ms", "86400000"), set("min.cleanable.dirty.ratio", "0.25")))
	step("loose spelling", alterIncrementally(t, set("retention.ms", " 172800000 "), set("preallocate", "FALSE"),
		set("min.cleanable.dirty.ratio", "1")))
	step("append to a default", alterIncrementally(t, appendTo("cleanup.policy", "compact")))
	step("append what is there", alterIncrementally(t, appendTo("cleanup.policy", "compact")))
	step("subtract", alterIncrementally(t, subtract("cleanup.policy", "delete")))
	step("subtract what is not there", alterIncrementally(t, subtract("cleanup.policy", "delete")))
	step("subtract the last", alterIncrementally(t, subtract("cleanup.policy", "compact")))
	step("append to a number", alterIncrementally(t, appendTo("retention.ms", "1")))
	step("one bad edit", alterIncrementally(t, set("retention.ms", "-1"), set("min.cleanable.dirty.ratio", "2")))
	step("unknown name", alterIncrementally(t, set("no.such.setting", "1")))
	step("name twice", alterIncrementally(t, set("retention.ms", "-1"), unset("retention.ms")))
	step("null value", alterIncrementally(t, edit{Name: "retention.ms"}))
	step("unknown operation", alterIncrementally(t, edit{Name: "retention.ms", Op: 9, Value: new("-1")}))
	step("unset", alterIncrementally(t, unset("retention.ms"), unset("cleanup.policy"), unset("segment.ms")))
	step("unset an unknown name", alterIncrementally(t, unset("no.such.setting")))

	trial := alterIncrementally(t, set("retention.ms", "-1"))
	trial.ValidateOnly = true
	step("validate only", trial)
	twice := alterIncrementally(t, set("retention.ms", "-1"))
	twice.Resources = append(twice.Resources, twice.Resources[0])
	step("resource twice", twice)

	s.do("unknown topic", alterIncrementally(topicResource(s.missing().name), set("retention.ms", "-1")))
	s.do("unknown kind", alterIncrementally(unknownKind, set("retention.ms", "-1")))

	s.do("before a limit", produce(topic, 0, records(20).bytes()))
	s.do("set a limit", alterIncrementally(t, set("max.message.bytes", "100")))
	s.do("the limit applies", produce(topic, 0, records(20).bytes()))
}

func brokerConfigs(s *session) {
	const limit = "message.max.bytes"
	topic := s.topic("t", 1)
	step := func(label string, req kmsg.Request) {
		s.do(label, req)
		s.do("cluster after "+label, withSynonyms(describeConfigs(allBrokers, limit)))
		s.do("broker after "+label, withSynonyms(describeConfigs(thisBroker, limit)))
		s.do("topic after "+label, withSynonyms(describeConfigs(topicResource(topic.name), "max.message.bytes")))
		s.do("produce after "+label, produce(topic, 0, records(100).bytes()))
	}
	step("set for the cluster", alterIncrementally(allBrokers, set(limit, "1000")))
	step("set for the broker", alterIncrementally(thisBroker, set(limit, "100000")))
	step("replace for the broker", alterConfigs(thisBroker, limit, "900"))
	step("bad value", alterIncrementally(thisBroker, set(limit, "big")))
	step("clear for the broker", alterConfigs(thisBroker))
	step("unset for the cluster", alterIncrementally(allBrokers, unset(limit)))

	s.do("read-only setting", alterIncrementally(thisBroker, set("node.id", "2")))
	s.do("other broker", alterIncrementally(otherBroker, set(limit, "1000")))
	s.do("bad broker id", alterIncrementally(badBroker, set(limit, "1000")))
}

func listConfigResources(s *session) {
	s.topic("t", 1)
	list := func(label string, kinds ...int8) { s.do(label, &kmsg.ListConfigResourcesRequest{ResourceTypes: kinds}) }
	list("every kind")
	list("topics", int8(kmsg.ConfigResourceTypeTopic))
	list("brokers", int8(kmsg.ConfigResourceTypeBroker))
	list("groups and client metrics",
		int8(kmsg.ConfigResourceTypeGroupConfig), int8(kmsg.ConfigResourceTypeClientMetrics))
	list("unknown kind", 99)
}

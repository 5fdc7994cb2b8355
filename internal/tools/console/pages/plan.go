package pages

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/tools/plan"
)

// example fills the form of a visitor who has given nothing yet.
const example = "topic=orders&throughput=100MB/s&record_size=1KB&consumer_rate=20MB/s&retention=3d" +
	"&network=10Gbit/s&disk_size=24TB&disk_bandwidth=500MB/s"

// essentials are the fields that the form shows without being asked.
var essentials = []string{
	"topic", "throughput", "record_size", "consumer_rate", "handler_time", "retention", "current_partitions",
}

type planView struct {
	Essentials []input
	Fieldsets  []fieldset
	Faults     plan.Faults

	Plan       *plan.Plan
	Topic      plan.Topic
	Floors     []bar
	Counts     []countRow
	GroupSizes *chart
	Resources  []bar
}

type fieldset struct {
	Title  string
	Inputs []input
	Filled bool
}

type input struct {
	Name, Label, Help, Value string
	Checkbox                 bool
}

func planPage(v *visit) (any, error) {
	given := v.URL.Query()
	if len(given) == 0 {
		given, _ = url.ParseQuery(example) // it is valid
	}
	view := planView{
		Fieldsets: []fieldset{
			plan.OfTopic: {Title: "More about the topic"}, plan.OfGroup: {Title: "More about its consumers"},
			plan.OfCluster: {Title: "The brokers"},
		},
	}
	topic, cluster := plan.Section{"topic": {Text: "my-topic"}}, plan.Section{}
	for _, field := range plan.Fields {
		in := newInput(field, strings.TrimSpace(given.Get(field.Name)))
		if set := &view.Fieldsets[field.Scope]; slices.Contains(essentials, field.Name) {
			view.Essentials = append(view.Essentials, in)
		} else {
			set.Inputs, set.Filled = append(set.Inputs, in), set.Filled || in.Value != ""
		}
		if in.Value != "" && field.Scope == plan.OfCluster {
			cluster[field.Name] = plan.Value{Text: in.Value}
		} else if in.Value != "" {
			topic[field.Name] = plan.Value{Text: in.Value}
		}
	}
	planWith := func(changes plan.Section) (plan.Plan, error) {
		return plan.Make(plan.Sheet{Cluster: cluster, Topics: []plan.TopicSection{{Section: changes.Over(topic)}}})
	}
	result, err := planWith(nil)
	if faults, ok := errors.AsType[plan.Faults](err); ok {
		view.Faults = faults
		return view, nil
	} else if err != nil {
		return nil, err
	}
	view.Plan, view.Topic = &result, result.Topics[0]
	view.Floors, view.Counts = floorBars(view.Topic), countRows(view.Topic, planWith)
	view.GroupSizes, view.Resources = groupSizes(view.Topic), resourceBars(result.Cluster)
	return view, nil
}

// valueKind is the word in a field's help that stands for its value.
var valueKind = regexp.MustCompile("`[A-Z]+`")

func newInput(field plan.Field, value string) input {
	help := strings.NewReplacer("check `N`", "check this many", "`N`", "number of").Replace(field.Help)
	help = valueKind.ReplaceAllStringFunc(help, func(kind string) string {
		return strings.ToLower(strings.Trim(kind, "`"))
	})
	return input{
		field.Name, capital(strings.ReplaceAll(field.Name, "_", " ")), capital(help), value,
		!valueKind.MatchString(field.Help),
	}
}

func capital(ascii string) string { return strings.ToUpper(ascii[:1]) + ascii[1:] }

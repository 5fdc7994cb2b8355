package config

import (
	_ "embed" // for inert.txt
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/lazy"
)

// table is the settings of one kind of resource.
type table struct {
	byName map[string]*setting
	sorted []*setting
}

var topicTable, groupTable, brokerTable = buildTables()

func buildTables() (topics, groups, brokers table) {
	topicSide, brokerSide := topicRows(), inertRows()
	for _, row := range topicSide {
		brokerSide = append(brokerSide, brokerDefaultsOf(row)...)
	}
	groupSide, effective := oneGroupRows(), brokerRows()
	for _, row := range groupSide {
		effective = append(effective, brokerSideOf(row)...)
	}
	for _, row := range effective {
		row.synonyms = append([]*setting{row}, row.synonyms...)
		for _, synonym := range row.synonyms {
			synonym.synonyms = row.synonyms
		}
		brokerSide = append(brokerSide, row.synonyms...)
	}
	return newTable(topicSide), newTable(groupSide), newTable(brokerSide)
}

// brokerDefaultsOf completes and returns the broker settings that a topic setting inherits from.
func brokerDefaultsOf(topic *setting) []*setting {
	if topic.twin != "" {
		topic.synonyms = []*setting{
			{name: topic.twin, kind: topic.kind, def: topic.def, rule: topic.rule, dynamic: true},
		}
	}
	topic.ofTopics = true
	for i, synonym := range topic.synonyms {
		synonym.synonyms, synonym.ofTopics = topic.synonyms, true
		synonym.defaultHolds = topic.defaultHolds && synonym.def != nil
		if !topic.hasEffect() {
			continue
		}
		synonym.doc = "The default for a topic's " + topic.name + "."
		if i > 0 {
			synonym.doc += " It yields to " + topic.synonyms[i-1].name + "."
		}
	}
	return topic.synonyms
}

func newTable(rows []*setting) table {
	byName := make(map[string]*setting, len(rows))
	for _, row := range rows {
		if byName[row.name] != nil {
			panic("config: two rows are named " + row.name)
		}
		byName[row.name] = row
	}
	return table{
		byName,
		slices.SortedFunc(maps.Values(byName), func(a, b *setting) int { return strings.Compare(a.name, b.name) }),
	}
}

//go:embed inert.txt
var inertText string

// inertRows reads inert.txt, whose header gives its format.
func inertRows() []*setting {
	kinds := map[string]kmsg.ConfigType{
		"boolean": boolean, "string": text, "short": short, "int": integer, "long": long,
		"double": double, "list": list, "class": class, "password": password,
	}
	var rows []*setting
	var section []string
	for line := range strings.Lines(inertText) {
		fields := strings.Fields(line)
		switch {
		case len(fields) == 0 || fields[0] == "#":
		case strings.HasPrefix(line, "["):
			section = strings.Fields(strings.Trim(line, "[]\r\n"))
		case len(fields) < 2 || kinds[fields[1]] == kmsg.ConfigTypeUnknown:
			panic(fmt.Sprintf("config: inert.txt has the bad line %q", line))
		default:
			row := &setting{
				name: fields[0], kind: kinds[fields[1]], safeguard: safeguards[fields[0]],
				dynamic: slices.Contains(section, "dynamic"), unlisted: slices.Contains(section, "unlisted"),
			}
			if len(fields) > 2 {
				row.def = new(strings.Trim(fields[2], `"`))
			}
			row.synonyms = []*setting{row}
			rows = append(rows, row)
		}
	}
	return rows
}

// openPrefixes begin names that no list could hold: those of plug-ins and ZooKeeper.
var openPrefixes = []string{
	"config.providers.", "confluent.", "cruise.control.", "kafka.csv.metrics.",
	"metrics.context.", "metrics.jmx.", "remote.log.metadata.", "rlmm.config.", "rsm.config.", "zookeeper.",
}

// plainName keeps a name under an open prefix short, and safe to print.
var plainName = lazy.Regexp(`^[\w.-]{1,255}$`)

// brokerSetting finds the row for a broker setting's name. Any other name under an open
// prefix has no effect, and counts as a password because it may hold one.
func brokerSetting(name string) (*setting, error) {
	if row := brokerTable.byName[name]; row != nil {
		return row, nil
	}
	if strings.HasPrefix(name, listenerPrefix) {
		return listenerSetting(name)
	}
	open := slices.ContainsFunc(openPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	if open && plainName().MatchString(name) {
		row := &setting{name: name, kind: password, unlisted: true}
		row.synonyms = []*setting{row}
		return row, nil
	}
	if row := topicTable.byName[name]; row != nil && len(row.synonyms) > 0 {
		return nil, fmt.Errorf("%s is a topic setting; the broker's default for it is named %s",
			name, row.synonyms[0].name)
	}
	advice := brokerTable.suggest(name)
	if meant := resembled(name); meant != "" {
		advice = didYouMean(meant)
	}
	return nil, fmt.Errorf("%s is not a broker setting; %s", quote(name), advice)
}

// topicSetting finds the row for a topic setting's name.
func topicSetting(name string) (*setting, error) {
	if row := topicTable.byName[name]; row != nil {
		return row, nil
	}
	for _, row := range topicTable.sorted {
		if slices.Contains(row.synonyms, brokerTable.byName[name]) {
			return nil, fmt.Errorf("%s is a broker setting; on a topic it is named %s", name, row.name)
		}
	}
	return nil, fmt.Errorf("%s is not a topic setting; %s", quote(name), topicTable.suggest(name))
}

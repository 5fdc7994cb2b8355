package planfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// maxSteps bounds the work on a file whose aliases expand to far more than its size.
const maxSteps = 2_000_000

type yamlReader struct {
	name   string
	faults plan.Faults
	steps  int

	headings map[string]heading
	columns  []plan.Column
}

var syntaxError = lazy.Regexp(`^yaml: (?:line (\d+): )?(.*)`)

func readYAML(name string, text []byte) (plan.Sheet, error) {
	r := &yamlReader{name: name, headings: map[string]heading{}}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			where, cause := name, err.Error()
			if parts := syntaxError().FindStringSubmatch(cause); parts != nil {
				where, cause = strings.TrimSuffix(name+":"+parts[1], ":"), parts[2]
			}
			r.faults.Add(where, "this is not valid YAML: %s; %s", cause, likelyCause(text))
			return plan.Sheet{}, r.faults
		}
		switch content := document.Content[0]; {
		case isNull(content):
		case root != nil:
			r.refuse(content, "a second document starts here; put all topics in one, without ---")
		default:
			root = content
		}
	}
	var sheet plan.Sheet
	if root != nil {
		sheet = r.sheet(root)
		sheet.Columns = r.columns
	}
	if len(sheet.Topics) == 0 && len(r.faults) == 0 {
		r.faults.Add(name, "it has no topics; list them under `topics:`, each with a name and a throughput")
	}
	return sheet, r.faults.Err()
}

// likelyCause looks for what an editor does not show, or what came along in a paste.
func likelyCause(text []byte) string {
	for _, suspect := range [][2]string{
		{"\u00a0", "has a no-break space; type a plain one"}, {"\n\t", "is indented with a tab; use spaces"},
		{"```", "is a Markdown fence; remove it"},
	} {
		if i := bytes.Index(text, []byte(suspect[0])); i >= 0 {
			return fmt.Sprintf("line %d %s", 1+bytes.Count(text[:i+1], []byte("\n")), suspect[1])
		}
	}
	return "check the indentation, the colons and the quotes"
}

func (r *yamlReader) refuse(node *yaml.Node, format string, args ...any) {
	r.faults.Add(place(r.name, node.Line), format, args...)
}

func (r *yamlReader) sheet(root *yaml.Node) (sheet plan.Sheet) {
	for key, value := range r.pairs(root, "the file") {
		switch plan.Fold(key.Value) {
		case "cluster":
			sheet.Cluster, _ = r.section(value, "cluster", plan.OfCluster)
		case "defaults":
			sheet.Defaults, _ = r.section(value, "defaults", plan.OfTopic, plan.OfGroup)
		case "topics":
			r.each(value, "topic", func(node *yaml.Node, line int, name plan.Section) {
				sheet.Topics = append(sheet.Topics, r.topic(node, line, name))
			})
		default:
			if !isNote(key.Value) {
				r.refuse(key,
					"%.60q is not a section; a plan file has cluster, defaults and topics, "+
						"with the fields indented below them", key.Value)
			}
		}
	}
	return sheet
}

func (r *yamlReader) topic(node *yaml.Node, line int, name plan.Section) plan.TopicSection {
	section, groups := r.section(node, "topic", plan.OfTopic, plan.OfGroup)
	topic := plan.TopicSection{Section: r.named(section, name), Where: place(r.name, line)}
	if groups != nil {
		r.each(groups, "group", func(node *yaml.Node, _ int, name plan.Section) {
			group, _ := r.section(node, "group", plan.OfGroup)
			topic.Groups = append(topic.Groups, r.named(group, name))
		})
	}
	return topic
}

// named adds to a section the name that it was listed under, if any.
func (r *yamlReader) named(section, name plan.Section) plan.Section {
	for field, value := range name {
		if own, given := section[field]; given && own.Text != value.Text {
			r.faults.Add(own.Where, "the %s is already named %.60q; remove one of its names", field, value.Text)
		}
		section[field] = value
	}
	return section
}

// each visits topics or groups, which are a list of sections or a map from their names to sections.
func (r *yamlReader) each(node *yaml.Node, field string, visit func(section *yaml.Node, line int, name plan.Section)) {
	if node.Kind == yaml.SequenceNode {
		for _, item := range node.Content {
			if r.step(item) {
				visit(resolve(item), item.Line, nil)
			}
		}
		return
	}
	for key, value := range r.pairs(node, field+"s") {
		visit(value, key.Line, plan.Section{field: {Text: key.Value, Where: place(r.name, key.Line)}})
	}
}

// section reads the fields of the cluster, the defaults, a topic or a group. For a topic it also finds the groups.
func (r *yamlReader) section(
	node *yaml.Node, kind string, scopes ...plan.Scope,
) (section plan.Section, groups *yaml.Node) {
	section = plan.Section{}
	for key, value := range r.pairs(node, "the "+kind) {
		switch folded := plan.Fold(key.Value); {
		case folded == "groups" && kind == "topic":
			groups = value
		case folded == "groups":
			r.refuse(key, "groups belong to a topic; move them below one")
		case folded == "config" || folded == "configs": // where Kafka's tools keep a topic's settings
			for key, value := range r.pairs(value, "the "+folded) {
				r.field(section, key, value, kind, scopes)
			}
		default:
			r.field(section, key, value, kind, scopes)
		}
	}
	return section, groups
}

// field adds one key and its value to a section.
func (r *yamlReader) field(section plan.Section, key, value *yaml.Node, kind string, scopes []plan.Scope) {
	name := key.Value
	if plan.Fold(name) == "name" && kind == "group" {
		name = "group"
	}
	h, err := r.heading(name)
	_, repeated := section[h.field.Name]
	switch field := h.field; {
	case err != nil:
		r.refuse(key, "%w", err)
	case h.unused != "":
	case field.Name == "":
		r.refuse(key, "a value has no name; write one before the colon")
	case !slices.Contains(scopes, field.Scope) || field.Name == "topic" && kind != "topic":
		r.refuse(key, "%s does not describe the %s; move it below %s", name, kind,
			map[plan.Scope]string{
				plan.OfCluster: "`cluster:`", plan.OfTopic: "a topic", plan.OfGroup: "a topic or a group",
			}[field.Scope])
	case repeated:
		r.refuse(key, "%s is given twice, the second time as %.60q; keep one", field.Name, name)
	case value.Kind != yaml.ScalarNode:
		r.refuse(key, "%s takes one value, not a list or more fields; check the indentation", field.Name)
	case !isNull(value):
		section[field.Name] = h.value(value.Value, place(r.name, key.Line), units.DecimalPoint)
	}
}

// heading reads each distinct key once, and notes how, unless it is just a field's name.
func (r *yamlReader) heading(key string) (heading, error) {
	if h, seen := r.headings[key]; seen {
		return h, nil
	}
	h, err := readHeading(key)
	if err != nil {
		return h, err
	}
	r.headings[key] = h
	if _, err := plan.Lookup(key); key != "" && (err != nil || h.unit != unit{}) {
		r.columns = append(r.columns, h.column())
	}
	return h, nil
}

// pairs yields a mapping's keys and values, and then those that it merges in with << and does not have itself.
func (r *yamlReader) pairs(node *yaml.Node, what string) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		seen := map[string]*yaml.Node{}
		for queue := []*yaml.Node{node}; len(queue) > 0 && r.step(node); queue = queue[1:] {
			mapping := resolve(queue[0])
			if mapping.Kind != yaml.MappingNode {
				if !isNull(mapping) {
					r.refuse(mapping, "%s must be made of `name: value` lines, with a space after each colon", what)
				}
				continue
			}
			for pair := range slices.Chunk(mapping.Content, 2) {
				key, value := resolve(pair[0]), resolve(pair[1])
				switch {
				case !r.step(key):
					return
				case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
					r.steps += len(value.Content)
					queue = append(queue, value.Content...)
				case key.Tag == "!!merge":
					queue = append(queue, value)
				case seen[key.Value] == mapping && mapping == node:
					r.refuse(key, "%.60q is given twice; keep one", key.Value)
				case seen[key.Value] == nil:
					seen[key.Value] = mapping
					if !yield(key, value) {
						return
					}
				}
			}
		}
	}
}

func (r *yamlReader) step(node *yaml.Node) bool {
	r.steps++
	if r.steps > maxSteps && len(r.faults) == 0 {
		r.refuse(node, "the file expands to too many fields; check for an alias that includes itself")
	}
	return r.steps <= maxSteps
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

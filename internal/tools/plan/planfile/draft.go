package planfile

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
)

// Draft is a plan file to be written.
type Draft struct {
	// Remarks go at the top, as comments.
	Remarks []string
	Cluster []Line
	Topics  []DraftTopic
}

// DraftTopic is a topic's fields and its groups' fields. The first of each is its name.
type DraftTopic struct {
	Lines  []Line
	Groups [][]Line
}

// Line is a field, with a remark beside it. One without a value is left for the user to fill in.
type Line struct{ Field, Value, Remark string }

// YAML writes the draft. It is ASCII, so no name that a cluster gave can act on a terminal.
func (d Draft) YAML() string {
	var text strings.Builder
	for _, remark := range d.Remarks {
		fmt.Fprintf(&text, "# %s\n", remark)
	}
	text.WriteString("\ncluster:\n")
	writeLines(&text, "  ", d.Cluster)
	text.WriteString("\ntopics:\n")
	for _, topic := range d.Topics {
		writeLines(&text, "  - ", topic.Lines)
		if len(topic.Groups) > 0 {
			text.WriteString("    groups:\n")
		}
		for _, group := range topic.Groups {
			writeLines(&text, "      - ", group)
		}
	}
	return text.String()
}

var plainScalar = lazy.Regexp(`^\w([\w.,/ -]*\w)?$`)

func writeLines(text *strings.Builder, prefix string, lines []Line) {
	for _, line := range lines {
		value := line.Value
		if value != "" && (!plainScalar().MatchString(value) || strings.EqualFold(value, "null")) {
			value = strconv.QuoteToASCII(value) // Go's escapes are YAML's too
		}
		entry := strings.TrimRight(prefix+line.Field+": "+value, " ")
		if line.Remark != "" {
			entry = fmt.Sprintf("%-39s # %s", entry, line.Remark)
		}
		text.WriteString(entry + "\n")
		prefix = strings.Repeat(" ", len(prefix))
	}
}

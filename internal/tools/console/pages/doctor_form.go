package pages

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/console/source"
)

const (
	maxWatch    = time.Minute
	maxPatterns = 16
)

// auditForm has the names and values of the command's flags.
type auditForm struct {
	Topic, Watch string
	Sample       bool
	Problem      string
}

func (v *visit) auditForm() auditForm {
	return auditForm{Topic: v.FormValue("topic"), Watch: v.FormValue("watch"), Sample: v.FormValue("sample") != ""}
}

// Watches are the choices, among them whatever the address has.
func (f auditForm) Watches() []string {
	offered := []string{"20s", "1m"}
	if f.Watch == "" || slices.Contains(offered, f.Watch) {
		return offered
	}
	return append(offered, f.Watch)
}

// depth sets the Problem of a form that asks too much.
func (f *auditForm) depth() source.Depth {
	d := source.Depth{Topics: strings.Fields(strings.ReplaceAll(f.Topic, ",", " ")), Sample: f.Sample}
	if len(d.Topics) > maxPatterns {
		f.Problem = fmt.Sprintf("Give at most %d patterns. One such as orders* covers many topics.", maxPatterns)
	}
	if f.Watch != "" {
		d.Watch, _ = time.ParseDuration(f.Watch) // anything else is zero
		if d.Watch < time.Second || d.Watch > maxWatch {
			f.Problem = "The console watches for between 1s and 1m. For longer, run partita doctor --watch."
		}
	}
	return d
}

// checkNames sets the Problem of a mistyped topic, which would otherwise pass for a healthy one.
func (f *auditForm) checkNames(s *admin.Snapshot, patterns []string) {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(s.Topics, func(t *admin.Topic) bool { return admin.Matches(t.Name, pattern) }) {
			f.Problem = fmt.Sprintf("No topic that you may see matches %.100q.", pattern)
		}
	}
}

// securityFlags are those with which a command reaches the visitor's listener. It asks for the password itself.
func (v *visit) securityFlags() (flags []string) {
	if v.listener.TLS != nil {
		flags = append(flags, "--tls")
	}
	if sasl := v.listener.SASL; sasl != nil {
		flags = append(flags, "--sasl-user="+v.visitor.User)
		if mechanism := v.source.Mechanism(sasl.Mechanisms); mechanism != "SCRAM-SHA-512" {
			flags = append(flags, "--sasl-mechanism="+mechanism)
		}
	}
	return flags
}

// auditCommand spells the same audit for a terminal.
func (v *visit) auditCommand(d source.Depth, more ...string) string {
	args := slices.Concat([]string{"partita", "doctor", "-b", v.source.Address()}, v.securityFlags())
	for _, pattern := range d.Topics {
		args = append(args, "--topic="+pattern)
	}
	if d.Sample {
		args = append(args, "--sample")
	}
	if d.Watch > 0 {
		args = append(args, "--watch", d.Watch.String())
	}
	return words.Shell(append(args, more...)...)
}

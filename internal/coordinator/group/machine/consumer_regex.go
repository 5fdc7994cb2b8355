package machine

import (
	"regexp"
	"regexp/syntax"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

// Matching takes time in proportion to an expression's compiled size, which a short text can make vast by repetition.
const (
	maxRegexBytes   = 8 << 10
	maxRegexSteps   = 10_000
	maxGroupRegexes = 100
)

// regex is what an expression matched.
// Its compiled form is not kept: that can take far more memory than a member is charged.
type regex struct {
	matches   []string // sorted
	matchedAt metadata.Index
}

// compileRegex returns an expression that matches whole names only.
func compileRegex(text string) (*regexp.Regexp, error) {
	if len(text) > maxRegexBytes {
		return nil, kafka.Errorf(kerr.InvalidRegularExpression,
			"the regular expression is longer than %d bytes; subscribe to the topics by name", maxRegexBytes)
	}
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, kafka.Errorf(kerr.InvalidRegularExpression, "%q is not a regular expression in RE2 syntax: %v",
			text, err)
	}
	if program, err := syntax.Compile(parsed.Simplify()); err != nil || len(program.Inst) > maxRegexSteps {
		return nil, kafka.Errorf(kerr.InvalidRegularExpression,
			"the regular expression %q is too complex; use smaller repeat counts", text)
	}
	// A search that may start anywhere takes a hundred times longer on a long list of alternatives.
	for _, end := range []string{`)$`, `\E)$`} { // the text may end inside \Q
		if compiled, err := regexp.Compile(`^(?:` + text + end); err == nil {
			return compiled, nil
		}
	}
	return nil, kafka.Errorf(kerr.InvalidRegularExpression,
		"the regular expression %q is too complex; use fewer nested groups", text)
}

// matches returns the topics whose whole name an expression matches. The empty one matches none.
func (c *consumerGroup) matches(text string) ([]string, error) {
	if text == "" {
		return nil, nil
	}
	if r := c.regexes[text]; r != nil && r.matchedAt == c.m.env.TopicsAt {
		return r.matches, nil
	}
	compiled, err := compileRegex(text)
	if err != nil {
		return nil, err
	}
	r := &regex{matchedAt: c.m.env.TopicsAt}
	for topic := range c.m.env.Topics.Topics() {
		if compiled.MatchString(topic.Name) {
			r.matches = append(r.matches, topic.Name)
		}
	}
	if c.regexes == nil {
		c.regexes = make(map[string]*regex)
	}
	c.regexes[text] = r
	return r.matches, nil
}

// denied checks a member's expression, and returns the topics that it matches and mayRead does not allow.
func (c *consumerGroup) denied(text string, mayRead func(topic string) bool) ([]string, error) {
	if text != "" && c.regexes[text] == nil {
		c.forgetUnusedRegexes()
		if len(c.regexes) >= maxGroupRegexes {
			return nil, kafka.Errorf(kerr.GroupMaxSizeReached,
				"the group's members already use %d different regular expressions; use one of those, or another group",
				maxGroupRegexes)
		}
	}
	matches, err := c.matches(text)
	if err != nil || mayRead == nil {
		return nil, err
	}
	var denied []string
	for _, name := range matches {
		if !mayRead(name) {
			denied = append(denied, name)
		}
	}
	return denied, nil
}

func (c *consumerGroup) forgetUnusedRegexes() {
	used := make(map[string]*regex)
	for _, mb := range c.members {
		if r := c.regexes[mb.metadata.Regex]; r != nil {
			used[mb.metadata.Regex] = r
		}
	}
	c.regexes = used
}

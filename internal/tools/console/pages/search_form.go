package pages

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
	"github.com/partita-log/partita/internal/tools/schema"
)

// maxChosenPartitions bounds what a range such as 0-2000000000 stands for.
const maxChosenPartitions = 100_000

// conditions is the view of the template record-filters, which a search and a tail share.
type conditions struct{ Key, Contains, Field, Header, Matches, Partitions string }

func readConditions(v *visit) conditions {
	return conditions{
		Key: v.FormValue("key"), Contains: v.FormValue("contains"), Field: strings.TrimSpace(v.FormValue("field")),
		Header: strings.TrimSpace(v.FormValue("header")), Matches: v.FormValue("matches"),
		Partitions: v.FormValue("partitions"),
	}
}

// Any reports whether some field is filled in.
func (c conditions) Any() bool { return c != conditions{} }

// query has only mistakes for errors.
func (c conditions) query(registry *schema.Registry) (q records.Query, err error) {
	given := func(text string) []string { return slices.DeleteFunc([]string{text}, isEmpty) }
	q = records.Query{Isolation: records.Marked, Registry: registry}
	q.Filter, err = records.FilterSpec{
		Contains: given(c.Contains), Matches: given(c.Matches), Fields: given(c.Field), Headers: given(c.Header),
	}.Compile()
	if err != nil {
		return q, mistake(sentence(err))
	}
	if c.Key != "" {
		readKey(c.Key).narrow(&q)
	}
	q.Partitions, err = parsePartitions(c.Partitions)
	return q, err
}

func isEmpty(text string) bool { return text == "" }

// items splits at commas and spaces.
func items(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

// parsePartitions reads a list such as "0-3, 7", also as the pages spell it.
func parsePartitions(list string) (partitions []int32, err error) {
	for _, item := range items(strings.ReplaceAll(list, "–", "-")) {
		left, right, isRange := strings.Cut(item, "-")
		if !isRange {
			right = left
		}
		first, firstErr := strconv.ParseUint(left, 10, 31)
		last, lastErr := strconv.ParseUint(right, 10, 31)
		if cmp.Or(firstErr, lastErr) != nil || last < first {
			return nil, mistake(fmt.Sprintf("%.30q names no partitions. Give a list such as 0-3, 7.", item))
		}
		if uint64(len(partitions))+last-first >= maxChosenPartitions {
			return nil, mistake("Those are too many partitions to name. Leave the field empty for all.")
		}
		for partition := first; partition <= last; partition++ {
			partitions = append(partitions, int32(partition))
		}
	}
	return partitions, nil
}

// searchForm is all that a visitor says of a search.
type searchForm struct {
	conditions
	Topics, From, To string
	Everywhere       bool // not just in the partitions where the key is likely to be
}

func readSearchForm(v *visit) searchForm {
	return searchForm{
		conditions: readConditions(v), Topics: cmp.Or(strings.TrimSpace(v.FormValue("topics")), v.PathValue("topic")),
		From: strings.TrimSpace(v.FormValue("from")), To: strings.TrimSpace(v.FormValue("to")),
		Everywhere: v.FormValue("everywhere") != "",
	}
}

// query counts ages from now. It has only mistakes for errors.
func (f searchForm) query(registry *schema.Registry, now time.Time) (records.Query, error) {
	q, err := f.conditions.query(registry)
	if err != nil {
		return q, err
	}
	q.AllPartitions = f.Everywhere
	var patterns []string
	for _, topic := range items(strings.ToValidUTF8(f.Topics, "?")) {
		if strings.Contains(topic, "*") {
			patterns = append(patterns, strings.ReplaceAll(regexp.QuoteMeta(topic), `\*`, ".*"))
		} else {
			q.Topics = append(q.Topics, topic)
		}
	}
	if patterns == nil && q.Topics == nil {
		return q, mistake("Name a topic to search.")
	} else if patterns != nil {
		q.Pattern, err = regexp.Compile("^(?:" + strings.Join(patterns, "|") + ")$")
	}
	if err == nil && f.From != "" {
		q.From, err = position.Parse(f.From, now)
	}
	if err == nil && f.To != "" {
		q.To = new(position.Position)
		*q.To, err = position.Parse(f.To, now)
	}
	switch {
	case err != nil:
		return q, mistake(sentence(err))
	case q.To != nil && q.From.Kind == q.To.Kind && q.From.Kind != position.BeforeEnd &&
		q.To.N <= q.From.N && !q.To.Time.After(q.From.Time):
		return q, mistake("Nothing lies in that range. From must be earlier than Before.")
	}
	return q, nil
}

// blame turns what is wrong with a query into a mistake, and passes any other error on.
func blame(err error) error {
	topic, refused := errors.AsType[*records.TopicError](err)
	switch {
	case refused && errors.Is(err, kerr.TopicAuthorizationFailed):
		return mistake(fmt.Sprintf("No ACL lets you see topic %.249q.", topic.Topic) + deniedRemedy)
	case refused && (errors.Is(err, kerr.UnknownTopicOrPartition) || errors.Is(err, kerr.InvalidTopicException)):
		return mistake(fmt.Sprintf("There is no topic %.249q.", topic.Topic))
	case errors.As(err, new(records.QueryError)):
		return mistake(sentence(err))
	}
	return err
}

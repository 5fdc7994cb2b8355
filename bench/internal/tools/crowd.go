package tools

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	many "github.com/partita-log/partita/bench/internal/partitions"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
	"github.com/partita-log/partita/test/broker"
)

const (
	answerLimit = 5 * time.Second
	crowdRounds = 3
)

// crowd is a node whose partitions each hold a record, and have a group's commit.
type crowd struct{ partitions, topics int }

// view is a command or a page. It fails unless it has seen the cluster.
type view struct {
	report.Row
	load func() error
}

func (c crowd) measure(ctx context.Context, s *rig.Session, r *report.Report) error {
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	binary, err := s.Binary(ctx)
	if err != nil {
		return err
	}
	node, err := s.Start(ctx, false, broker.Options{})
	if err != nil {
		return err
	}
	if err := many.Fill(ctx, node.Addr, c.partitions, c.topics); err != nil {
		return fmt.Errorf("fill the broker: %w\n%s", err, node.LogTail())
	}
	var slow error
	for _, v := range c.views(ctx, binary, node) {
		v.Label += fmt.Sprintf(", %d partitions", c.partitions)
		r.Rows = append(r.Rows, v.Row)
		for range crowdRounds {
			began := time.Now()
			if err := v.load(); err != nil {
				return fmt.Errorf("%s: %w", v.Label, err)
			}
			took := time.Since(began)
			rig.Record(r, report.Case{Row: v.Name, Broker: ours}, report.Time, took.Seconds())
			if took > answerLimit {
				slow = errors.Join(slow, fmt.Errorf("%s took %.2f s, over the limit of %v",
					v.Label, took.Seconds(), answerLimit))
			}
		}
	}
	return slow
}

func (c crowd) views(ctx context.Context, binary string, node *broker.Broker) []view {
	page := func(name, path string, shows func([]byte) bool) view {
		return view{report.Row{Name: "page-" + name, Label: "Console's " + name + " page"}, func() error {
			return checkPage(ctx, "http://"+node.HTTPAddr+path, shows)
		}}
	}
	audit := func() error { return many.Audit(ctx, binary, node.Addr, c.partitions, c.topics) }
	return []view{
		{report.Row{Name: "doctor", Label: "doctor"}, audit},
		page("cluster", "/", c.counted),
		page("topics", "/topics", holds("/topics/many-")),
		page("topic", "/topics/many-0", holds("many-0-readers")),
		page("groups", "/groups", holds("-readers")),
		page("group", "/group?id=many-0-readers", holds("/topics/many-0")),
		page("doctor", "/doctor", c.counted),
	}
}

func holds(text string) func([]byte) bool {
	return func(page []byte) bool { return bytes.Contains(page, []byte(text)) }
}

var partitionCount = regexp.MustCompile(`<dt>Partitions(?: seen)?<dd>([\d,]+)`)

// counted allows for the partitions of the groups' own topic.
func (c crowd) counted(page []byte) bool {
	match := partitionCount.FindSubmatch(page)
	if match == nil {
		return false
	}
	count, err := strconv.Atoi(strings.ReplaceAll(string(match[1]), ",", ""))
	return err == nil && count >= c.partitions
}

func checkPage(ctx context.Context, address string, shows func([]byte) bool) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	switch {
	case err != nil:
		return err
	case reply.StatusCode != http.StatusOK:
		return fmt.Errorf("the page answers %s", reply.Status)
	case !shows(body):
		return errors.New("the page does not show the topics and groups that were made")
	}
	return nil
}

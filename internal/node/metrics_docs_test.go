package node_test

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/partita-log/partita/internal/base/testutil"
)

var update = flag.Bool("update", false, "rewrite the table of metrics in docs/reference/metrics.md")

const (
	metricsManual    = "../../docs/reference/metrics.md"
	operationsManual = "../../docs/guide/operations.md"
)

var (
	metricFamily = regexp.MustCompile(`(?m)^# HELP (partita_\w+) (.*)\n# TYPE \w+ (\w+)\n\w+(.*)`)
	labelName    = regexp.MustCompile(`[{,](\w+)="`)
	metricName   = regexp.MustCompile(`partita_\w*[a-z]\b`)
	metricsTable = regexp.MustCompile(`(?m)^\| Metric \|.*\n(\|.*\n)+`)
)

// The node is brought into a state in which it has every metric.
func TestDocsAndAlertsNameRealMetrics(t *testing.T) {
	withBucket(t, 1, nil, func(t *testing.T, c *tiered) {
		c.create(1)
		g := &c.grower
		s := g.holdGroup()
		s.produce(g.topic, 7, batchOf("refused"))
		time.Sleep(quiet)
		page := s.get("/metrics")

		manual := string(testutil.Get(os.ReadFile(metricsManual)))
		want := metricsTable.ReplaceAllLiteralString(manual, tabulate(page))
		if *update {
			testutil.Get(0, os.WriteFile(metricsManual, []byte(want), 0o600))
		} else if manual != want || !metricsTable.MatchString(manual) {
			t.Error("the table of metrics is out of date; run: go test ./internal/node -run RealMetrics -update")
		}
		operations := string(testutil.Get(os.ReadFile(operationsManual)))
		for _, name := range metricName.FindAllString(want+operations, -1) {
			if !strings.Contains(page, "# TYPE "+name+" ") {
				t.Errorf("the manual names %s, which the node does not have", name)
			}
		}
		checkAlerts(t, page)
	})
}

func tabulate(page string) string {
	table := []string{"| Metric | Type | Meaning |", "|---|---|---|"}
	for _, family := range metricFamily.FindAllStringSubmatch(page, -1) {
		name, labels := family[1], []string{}
		for _, label := range labelName.FindAllStringSubmatch(family[4], -1) {
			if label[1] != "le" {
				labels = append(labels, label[1])
			}
		}
		if len(labels) > 0 {
			name += "{" + strings.Join(labels, ",") + "}"
		}
		table = append(table, fmt.Sprintf("| `%s` | %s | %s |", name, family[3], strings.TrimSuffix(family[2], ".")))
	}
	return strings.Join(table, "\n") + "\n"
}

// checkAlerts wants a sample on the page for each name in a rule, with the label that the rule selects, if any.
func checkAlerts(t *testing.T, page string) {
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	testutil.Get(0, yaml.Unmarshal(testutil.Get(os.ReadFile("../../deploy/prometheus/alerts.yml")), &file))
	selector := regexp.MustCompile(`partita_\w+(\{[^}]*)?`)
	for _, rule := range file.Groups[0].Rules {
		selectors := selector.FindAllString(rule.Expr, -1)
		if len(selectors) == 0 || slices.ContainsFunc(selectors, func(s string) bool {
			return !regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(s) + `[ {,}]`).MatchString(page)
		}) {
			t.Errorf("the alert %s needs %q, which the node does not all have", rule.Alert, selectors)
		}
	}
}

package cli

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/planning"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/plan"
)

// draft prints a plan file that describes a running cluster.
func (f *planFlags) draft(c *cluster, args []string) error {
	if len(args) > 0 {
		return render.Invalid("--from-cluster prints a plan file, and reads none; to save it, write > before %q",
			args[0])
	}
	topic, cluster := f.given()
	pattern := cmp.Or(topic["topic"].Text, "*")
	delete(topic, "topic")
	others := []string{"json", "explain", "commands", "measured"}
	for _, name := range slices.Sorted(maps.Keys(topic.Over(cluster))) {
		others = append(others, plan.Field{Name: name}.Flag())
	}
	if i := slices.IndexFunc(others, f.command.Flags().Changed); i >= 0 {
		return render.Invalid("--from-cluster only prints a plan file; save that, and give --%s when you plan it",
			others[i])
	}
	if _, err := path.Match(pattern, ""); err != nil {
		return render.Invalid("--topic %q is not a pattern; write it like 'orders*'", pattern)
	}
	settings, err := c.settings()
	if err != nil {
		return err
	}
	conn, err := client.Connect(f.command.Context(), settings)
	if err != nil {
		return err
	}
	defer conn.Close()
	drafted, err := planning.Draft(f.command.Context(), conn, c.out, pattern, time.Now())
	if err != nil {
		return err
	}
	_, err = c.out.Stdout.WriteString(drafted.YAML())
	return render.WriteFailure(err)
}

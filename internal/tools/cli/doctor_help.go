package cli

import (
	"fmt"
	"strings"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/render"
	"github.com/partita-log/partita/internal/tools/doctor"
)

func reportRules(out *render.Output) error {
	list := struct {
		Rules []doctor.Rule `json:"rules"`
	}{doctor.Rules()}
	flags := map[admin.Source]string{
		admin.Samples: "--sample", admin.EarlierLooks: "--watch", admin.PlanFile: "--plan",
	}
	return render.Report(out, list, func(page *render.Page) {
		var rows [][]string
		for _, rule := range list.Rules {
			var needs []string
			for _, source := range rule.Needs {
				if flag, ok := flags[source]; ok {
					needs = append(needs, flag)
				}
			}
			rows = append(rows, []string{
				fmt.Sprint(rule.Number), string(rule.ID), strings.Join(needs, " "), rule.Title,
			})
		}
		page.Table([]string{"#", "RULE", "NEEDS", "FINDS"}, rows)
	})
}

func reportPermissions(out *render.Output) error {
	list := struct {
		Permissions []doctor.Permission `json:"permissions"`
		Commands    []string            `json:"commands"`
	}{Permissions: doctor.Permissions()}
	scopes := map[string]string{"cluster": "--cluster", "topic": "--topic '*'", "group": "--group '*'"}
	var rows [][]string
	for _, p := range list.Permissions {
		command := "partita acl add --allow doctor --operation " + p.Operation + " " + scopes[p.Resource]
		if p.Optional {
			command += "  # optional: it allows reading records"
		}
		list.Commands, rows = append(list.Commands, command), append(rows, []string{p.Resource, p.Operation, p.Purpose})
	}
	return render.Report(out, list, func(page *render.Page) {
		page.Table([]string{"RESOURCE", "OPERATION", "FOR"}, rows)
		page.Line("")
		page.Line("To grant these to a user named doctor, on Partita or Kafka:")
		for _, command := range list.Commands {
			page.Line("  %s", command)
		}
	})
}

package cli

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

type versionJSON struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func versionCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version",
		Long: "Print this program's version. A running node reports its own as the broker setting " +
			config.VersionName + ".",
		Example: `  partita version
  partita version --json`,
		Args: noArgs,
		RunE: func(*cobra.Command, []string) error {
			build := versionJSON{
				Version: config.Version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
			}
			return render.Report(out, build, func(page *render.Page) { page.Line("partita version %s", build.Version) })
		},
	}
	command.Flags().BoolVar(&out.JSON, "json", false, "print JSON, with the platform and Go's version")
	return command
}

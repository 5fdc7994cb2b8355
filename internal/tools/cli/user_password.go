package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// The iteration counts that Kafka accepts.
const minIterations, maxIterations = 4096, 16384

var scramMechanisms = map[string]kadm.ScramMechanism{
	"scram-sha-256": kadm.ScramSha256, "scram-sha-512": kadm.ScramSha512,
}

// newPassword holds the flags of the commands that give a user a password.
type newPassword struct {
	file       string
	mechanism  string
	iterations int32
}

func (p *newPassword) declare(command *cobra.Command, defaultMechanisms string) {
	flags := command.Flags()
	flags.StringVar(&p.file, "password-file", "", "read the new password from `FILE`, and not from standard input")
	flags.StringVar(&p.mechanism, "mechanism", "",
		"keep a credential for this `NAME` only: SCRAM-SHA-256 or SCRAM-SHA-512 (default "+defaultMechanisms+")")
	flags.Int32Var(&p.iterations, "iterations", minIterations, "hash the password `N` times")
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) > 1 { // not to be quoted
			return errors.New("give one user's name, and the password on standard input or with --password-file, " +
				"where other users of the machine cannot see it")
		}
		return oneName("user")(command, args)
	}
}

// read checks the flags, and returns the password and the credentials to keep of it.
func (p *newPassword) read(
	command *cobra.Command, out *render.Output, user string,
) (client.Secret, client.Credentials, error) {
	if p.iterations < minIterations || p.iterations > maxIterations {
		return "", nil, render.Invalid("--iterations must be from %d to %d", minIterations, maxIterations)
	}
	wanted := client.Credentials{kadm.ScramSha256: p.iterations, kadm.ScramSha512: p.iterations}
	if command.Flags().Changed("mechanism") {
		only, err := choose("mechanism", p.mechanism, scramMechanisms)
		if err != nil {
			return "", nil, err
		}
		wanted = client.Credentials{only: p.iterations}
	}
	if command.Flags().Changed("password-file") {
		password, err := readPassword("--password-file", p.file)
		return password, wanted, err
	}
	password, err := takeNewPassword(out, user)
	return password, wanted, err
}

package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/x/term"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const maxPasswordBytes = 4096

// readPassword reads a file of one line. Errors leave out the path, which may be the password given by mistake.
func readPassword(origin, path string) (client.Secret, error) {
	data, err := client.ReadSmallFile(path, maxPasswordBytes)
	if err != nil {
		return "", render.Invalid("cannot read the file that %s names: %w", origin, err)
	}
	return onlyLine("the file that "+origin+" names", data)
}

func onlyLine(source string, data []byte) (client.Secret, error) {
	line := strings.Trim(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	if line == "" || len(data) > maxPasswordBytes || strings.ContainsAny(line, "\r\n\x00") {
		return "", render.Invalid("%s must hold the password and nothing else, on one line, in UTF-8", source)
	}
	return client.Secret(line), nil
}

// takeNewPassword reads standard input, and has a person type the password twice.
func takeNewPassword(out *render.Output, user string) (client.Secret, error) {
	if !render.IsTerminal(os.Stdin) {
		data, err := io.ReadAll(io.LimitReader(os.Stdin, maxPasswordBytes+1))
		if err != nil {
			return "", render.Invalid("cannot read the password: %w", err)
		}
		return onlyLine("without --password-file, standard input", data)
	}
	password, err := askPassword(out, "New password of "+user)
	if err != nil {
		return "", err
	}
	if again, err := askPassword(out, "Once more"); err != nil {
		return "", err
	} else if again != password || password == "" {
		return "", render.Invalid("the two passwords differ, or are empty; try again")
	}
	return password, nil
}

// askPassword returns nothing unless a person is there to type.
func askPassword(out *render.Output, prompt string) (client.Secret, error) {
	if !render.IsTerminal(os.Stdin) {
		return "", nil
	}
	fmt.Fprint(out.Stderr, render.Safe(prompt), ": ")
	defer fmt.Fprintln(out.Stderr)
	typed, err := term.ReadPassword(os.Stdin.Fd())
	if err != nil {
		return "", render.Invalid("cannot read the password: %w", err)
	}
	return client.Secret(typed), nil
}

package cli

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/partita-log/partita/internal/tools/cli/client"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// Passwords have variables but no flags, which every user of the machine could read.
const (
	passwordVariable    = "PARTITA_SASL_PASSWORD"
	keyPasswordVariable = "PARTITA_TLS_KEY_PASSWORD"
	caPasswordVariable  = "PARTITA_TLS_CA_PASSWORD"
)

func addSecurityFlags(flags *pflag.FlagSet) {
	flags.Bool("tls", false, "connect with TLS; the other --tls flags imply it")
	flags.String("tls-ca", "", "trust the authorities in `FILE` (PEM, PKCS#12 or JKS) in place of the system's")
	flags.String("tls-cert", "", "show the client certificate in `FILE` (PEM, PKCS#12 or JKS)")
	flags.String("tls-key", "", "the PEM `FILE` with that certificate's private key, if it is apart")
	flags.String("sasl-user", "", "log in as `NAME`")
	flags.String("sasl-password-file", "",
		"the `FILE` with that user's password; or set $"+passwordVariable+", or type it when asked")
	flags.String("sasl-mechanism", "", "log in with `NAME`: SCRAM-SHA-512 (the default), SCRAM-SHA-256 or PLAIN")
}

// option returns a flag's value, or else that of its variable, and which of the two it was.
func (c *cluster) option(name string) (value, origin string) {
	if flag := c.command.PersistentFlags().Lookup(name); flag.Changed {
		return flag.Value.String(), "--" + name
	}
	return os.Getenv(variableOf(name)), variableOf(name)
}

func variableOf(flag string) string {
	return "PARTITA_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// secure lays flags and variables over what the properties file said.
func (c *cluster) secure(s *client.Security) error {
	for _, name := range []string{
		"tls-ca", "tls-cert", "tls-key", "sasl-user", "sasl-password-file", "sasl-mechanism",
	} {
		// An unset shell variable must not quietly turn security off.
		if value, origin := c.option(name); value == "" && origin == "--"+name {
			return render.Invalid("--%s cannot be empty; give a value, or leave it out", name)
		}
	}
	if err := c.encrypt(s); err != nil {
		return err
	}
	return c.logIn(s)
}

func (c *cluster) encrypt(s *client.Security) error {
	override := func(store *client.Store, flag string) bool {
		value, origin := c.option(flag)
		if value != "" {
			*store, s.TLS = client.Store{Origin: origin, Value: client.Secret(value)}, true
		}
		return value != ""
	}
	if override(&s.Authorities, "tls-ca") {
		s.TrustPassword, s.AnyCertificate = "", false
	}
	if override(&s.Certificate, "tls-cert") {
		s.Key = client.Store{}
		s.StorePassword = ""
		s.KeyPassword = ""
	}
	override(&s.Key, "tls-key")
	s.TrustPassword = cmp.Or(client.Secret(os.Getenv(caPasswordVariable)), s.TrustPassword)
	if password := client.Secret(os.Getenv(keyPasswordVariable)); password != "" {
		s.StorePassword, s.KeyPassword = cmp.Or(s.StorePassword, password), password
	}
	if list, _ := c.option("brokers"); client.NamesTLS(list) {
		s.TLS = true
	}
	if value, origin := c.option("tls"); value != "" {
		on, err := strconv.ParseBool(value)
		if err != nil {
			return render.Invalid("%s takes true or false, not %q", origin, value)
		}
		given := c.command.PersistentFlags().Changed
		s.TLS = on || given("tls-ca") || given("tls-cert")
	}
	return nil
}

func (c *cluster) logIn(s *client.Security) (err error) {
	if name, origin := c.option("sasl-mechanism"); name != "" {
		s.Mechanism, err = client.ParseMechanism(name)
		if err != nil {
			return render.Invalid("%s: %w", origin, err)
		}
		s.SASL = true
	}
	if user, _ := c.option("sasl-user"); user != "" {
		if s.User != "" && s.User != user {
			s.Password = "" // another user's
		}
		s.SASL, s.User = true, user
	}
	path, origin := c.option("sasl-password-file")
	switch variable := os.Getenv(passwordVariable); {
	case strings.HasPrefix(origin, "--") || path != "" && variable == "":
		s.SASL = true
		s.Password, err = readPassword(origin, path)
	case variable != "":
		s.Password = client.Secret(variable)
	case s.SASL && s.User != "" && s.Password == "":
		s.Password, err = askPassword(c.out, "Password of "+s.User)
	}
	return err
}

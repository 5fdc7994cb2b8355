package config

import (
	"net/url"
	"strings"
)

// SchemaRegistry is the broker settings that let the console decode records.
type SchemaRegistry struct {
	URL             string // console.schema.registry.url; empty without a registry
	User            string // console.schema.registry.user
	Password        string // console.schema.registry.password
	Token           string // console.schema.registry.token
	AuthoritiesFile string // console.schema.registry.ca.location
	CertificateFile string // console.schema.registry.certificate.location
	KeyFile         string // console.schema.registry.key.location
}

const (
	registryURLName         = "console.schema.registry.url"
	registryUserName        = "console.schema.registry.user"
	registryPasswordName    = "console.schema.registry.password"
	registryTokenName       = "console.schema.registry.token"
	registryAuthoritiesName = "console.schema.registry.ca.location"
	registryCertificateName = "console.schema.registry.certificate.location"
	registryKeyName         = "console.schema.registry.key.location"
)

func registryRows() []*setting {
	return []*setting{
		{
			name: registryURLName, kind: text,
			doc: "The schema registry through which the console decodes Avro, Protobuf and JSON Schema records. " +
				"Commas separate the addresses of its servers.",
			setBroker: func(b *Broker, v value) { b.Console.Registry.URL = v.text },
		},
		{
			name: registryUserName, kind: text,
			doc:       "The user for that registry's basic authentication.",
			setBroker: func(b *Broker, v value) { b.Console.Registry.User = v.text },
		},
		{
			name: registryPasswordName, kind: password,
			doc:       "That user's password. It cannot be given with --set.",
			setBroker: func(b *Broker, v value) { b.Console.Registry.Password = v.text },
		},
		{
			name: registryTokenName, kind: password,
			doc:       "A bearer token for that registry, in place of a user. It cannot be given with --set.",
			setBroker: func(b *Broker, v value) { b.Console.Registry.Token = v.text },
		},
		{
			name: registryAuthoritiesName, kind: text,
			doc:       "A PEM file of the authorities that vouch for that registry, in place of the system's.",
			setBroker: func(b *Broker, v value) { b.Console.Registry.AuthoritiesFile = v.text },
		},
		{
			name: registryCertificateName, kind: text,
			doc:       "A PEM file of the certificate that the console shows to that registry.",
			setBroker: func(b *Broker, v value) { b.Console.Registry.CertificateFile = v.text },
		},
		{
			name: registryKeyName, kind: text,
			doc:       "A PEM file of that certificate's key, if the certificate's file does not hold it.",
			setBroker: func(b *Broker, v value) { b.Console.Registry.KeyFile = v.text },
		},
	}
}

// checkRegistry never quotes the address, which may hold a password by mistake.
func checkRegistry(set assigned) error {
	address, user := set[registryURLName], set[registryUserName]
	secret, token := set[registryPasswordName], set[registryTokenName]
	for _, a := range []Assignment{secret, token} {
		if a.Origin == "--set" {
			return a.errorf("%s would show in the list of processes; use a file of settings or the variable %s",
				a.Name, variableFor(a.Name))
		}
	}
	switch {
	case strings.Contains(address.Value, "@"):
		return address.errorf("%s holds a login, which clients that read settings would see; move it to %s and %s",
			address.Name, registryUserName, registryPasswordName)
	case !areWebAddresses(address.Value):
		return address.errorf("%s must be addresses such as https://registry.example.com:8081", address.Name)
	case secret.Value != "" && user.Value == "":
		return secret.errorf("%s is set, but not whose password it is; set %s", secret.Name, registryUserName)
	case token.Value != "" && user.Value != "":
		return token.errorf("%s and %s are both set; keep one of them", token.Name, user.Name)
	}
	return nil
}

func areWebAddresses(list string) bool {
	for _, item := range filledItems(list) {
		address, err := url.Parse(strings.TrimSpace(item))
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return false
		}
	}
	return true
}

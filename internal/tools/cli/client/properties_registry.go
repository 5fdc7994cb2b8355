package client

import (
	"crypto/tls"
	"errors"
	"strings"

	"github.com/partita-log/partita/internal/tools/cli/render"
)

const registryPrefix = "schema.registry."

// RegistrySettings are the properties that concern a schema registry.
type RegistrySettings struct {
	URL             Secret // a list with commas, whose addresses may hold a user and a password
	User            string
	Password, Token Secret

	security Security // only its stores and their passwords
	inherits bool     // the login is that of SASL
}

func (r *RegistrySettings) properties(dialect Dialect) map[string]property {
	const flag = "schema-registry"
	table := map[string]property{
		"schema.registry.url": {Consuming, flag, secret(&r.URL)},
		"bearer.auth.token":   {decoding, flag, secret(&r.Token)},
		"basic.auth.user.info": {decoding, flag, func(login string) error {
			user, password, found := strings.Cut(login, ":")
			if login != "" && !found {
				return unusable{errors.New("it must be USER:PASSWORD")}
			}
			r.User, r.Password = user, Secret(password)
			return nil
		}},
		"basic.auth.credentials.source": {decoding, flag, func(source string) error {
			r.inherits = strings.EqualFold(source, "SASL_INHERIT")
			return orUnusable(choice(func(string) {}, "url", "user_info", "sasl_inherit", "")(source))
		}},
		"bearer.auth.credentials.source": {decoding, flag, func(source string) error {
			if source != "" && !strings.EqualFold(source, "STATIC_TOKEN") {
				return cannot("%q is not supported; write STATIC_TOKEN, with bearer.auth.token", source)
			}
			return nil
		}},
	}
	for name, p := range r.security.storeProperties(registryPrefix, dialect) {
		table[name] = property{decoding, flag, p.set}
	}
	return table
}

// TLSConfig has the authorities and the certificate that the file names for the registry. It is nil for neither.
func (r RegistrySettings) TLSConfig() (config *tls.Config, err error) {
	if r.security != (Security{}) {
		config, err = r.security.tlsConfig()
	}
	if err != nil {
		return nil, render.Invalid("%w", err)
	}
	return config, nil
}

package config

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	ownPrefix      = "PARTITA_"
	kafkaPrefix    = "KAFKA_"     // as Apache's and Confluent's images take settings
	bitnamiPrefix  = "KAFKA_CFG_" // as Bitnami's does
	variableOrigin = "variable "
)

// commandVariables belong to the client commands, which often share a shell or a container with a broker.
var commandVariables = []string{
	"PARTITA_BROKERS", "PARTITA_COMMAND_CONFIG", "PARTITA_COMMAND_CONFIG_FORMAT",
	"PARTITA_SCHEMA_REGISTRY", "PARTITA_SCHEMA_REGISTRY_PASSWORD", "PARTITA_SCHEMA_REGISTRY_TOKEN",
	"PARTITA_SCHEMA_REGISTRY_USER",
	"PARTITA_SASL_MECHANISM", "PARTITA_SASL_PASSWORD", "PARTITA_SASL_PASSWORD_FILE", "PARTITA_SASL_USER",
	"PARTITA_TLS", "PARTITA_TLS_CA", "PARTITA_TLS_CA_PASSWORD",
	"PARTITA_TLS_CERT", "PARTITA_TLS_KEY", "PARTITA_TLS_KEY_PASSWORD",
}

// serviceVariable matches what Kubernetes gives every pod for each service, apart from NAME_PORT.
var serviceVariable = regexp.MustCompile(
	`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)$`)

// hasAnotherOwner reports whether a variable with one of the prefixes was never meant for a broker.
func hasAnotherOwner(variable, value string) bool {
	switch {
	case serviceVariable.MatchString(variable), strings.HasSuffix(variable, "_PORT") && strings.Contains(value, "://"):
		return true
	case variable == "PARTITA_VERSION", strings.HasPrefix(variable, "PARTITA_TEST_"): // an image's, the tests'
		return true
	default:
		return slices.Contains(commandVariables, variable)
	}
}

// variableFor returns the environment variable of a broker setting.
func variableFor(name string) string { return ownPrefix + inCapitals(name) }

func inCapitals(name string) string { return strings.ToUpper(strings.ReplaceAll(name, ".", "_")) }

// readVariables adds the variables with each prefix, weakest first.
func (r *reading) readVariables(environ []string) {
	values := make(map[string]string, len(environ))
	for _, pair := range environ {
		variable, value, _ := strings.Cut(pair, "=")
		values[variable] = value
	}
	found := map[string][]Assignment{}
	for _, variable := range slices.Sorted(maps.Keys(values)) {
		prefix, value := prefixOf(variable), values[variable]
		if prefix == "" || value == "" || hasAnotherOwner(variable, value) {
			continue
		}
		a := Assignment{nameInVariable(variable, prefix), value, variableOrigin + variable}
		if !plainName().MatchString(variable) {
			a.Origin = variableOrigin + quote(variable)
		}
		_, err := brokerSetting(a.Name)
		switch {
		case err == nil && (prefix != ownPrefix || isListed(a.Name)):
			found[prefix] = append(found[prefix], a)
		case prefix == ownPrefix || isMistake(a.Name):
			r.refuse(unknownVariable(a, prefix, err))
		default: // the images have many of their own, such as KAFKA_HEAP_OPTS
			r.leftovers = append(r.leftovers, variable)
		}
	}
	r.fromKafkaVariables = slices.Concat(found[kafkaPrefix], found[bitnamiPrefix])
	for _, prefix := range []string{kafkaPrefix, bitnamiPrefix, ownPrefix} {
		r.overlay(found[prefix])
	}
}

func prefixOf(variable string) string {
	for _, prefix := range []string{ownPrefix, bitnamiPrefix, kafkaPrefix} {
		if strings.HasPrefix(variable, prefix) {
			return prefix
		}
	}
	return ""
}

// unknownVariable gives its advice in the spelling of a variable.
func unknownVariable(a Assignment, prefix string, cause error) error {
	if cause != nil && strings.HasPrefix(a.Name, listenerPrefix) {
		return a.errorf("%w", cause)
	}
	advice := "remove it, or see docs/reference/settings.md for the names"
	if meant := resembled(a.Name); meant != "" {
		advice = didYouMean(prefix + inCapitals(meant))
	} else if row := brokerTable.nearest(a.Name, len(a.Name)/3); row != nil {
		advice = didYouMean(prefix + inCapitals(row.name))
	}
	for _, variable := range commandVariables {
		if levenshtein.ComputeDistance(variable, prefix+inCapitals(a.Name)) == 1 {
			advice = didYouMean(variable)
		}
	}
	return fmt.Errorf("%s is not a broker setting; %s", a.Origin, advice)
}

// The images spell a dash with three underscores, an underscore with two, and a dot with one.
// Within a listener's name one underscore stands for itself, since that name can have no dot.
var (
	nameSpelling     = strings.NewReplacer("___", "-", "__", "_", "_", ".")
	listenerSpelling = strings.NewReplacer("___", "-", "__", "_")
	mechanismSuffix  = regexp.MustCompile(`(?i)^(.+)_(plain|scram[_-]+sha[_-]+(?:256|512)|gssapi|oauthbearer)$`)
	separators       = regexp.MustCompile(`[_-]+`)
)

// bitnamiClientAuth matches that image's own names for ssl.client.auth, with or without a listener.
var bitnamiClientAuth = regexp.MustCompile(`^KAFKA_TLS_(?:(\w+)_)?CLIENT_AUTH$`)

// nameInVariable returns the name that a variable spells, which need not be a setting's.
func nameInVariable(variable, prefix string) string {
	if parts := bitnamiClientAuth.FindStringSubmatch(variable); parts != nil {
		if parts[1] == "" {
			return clientAuthName
		}
		return listenerPrefix + strings.ToLower(parts[1]) + "." + clientAuthName
	}
	spelled := strings.TrimPrefix(variable, prefix)
	if rest, ok := strings.CutPrefix(spelled, inCapitals(listenerPrefix)); ok {
		return listenerPrefix + strings.ToLower(listenerNameIn(rest))
	}
	return strings.ToLower(nameSpelling.Replace(spelled))
}

// listenerNameIn spells OUT_2_PLAIN_SASL_JAAS_CONFIG as a name.
// The longest setting at its end tells where the listener ends.
func listenerNameIn(spelled string) string {
	var listener, name string
	for _, row := range brokerTable.sorted {
		if before, ok := strings.CutSuffix(spelled, "_"+inCapitals(row.name)); ok && len(row.name) > len(name) {
			listener, name = before, row.name
		}
	}
	if name == "" {
		return nameSpelling.Replace(spelled)
	}
	if parts := mechanismSuffix.FindStringSubmatch(listener); parts != nil && isPerMechanism(name) {
		listener, name = parts[1], separators.ReplaceAllString(parts[2], "-")+"."+name
	}
	return listenerSpelling.Replace(listener) + "." + name
}

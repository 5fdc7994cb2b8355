package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/partita-log/partita/internal/base/lazy"
)

// prefixedName takes any letter case for a listener, whose name is usually written in capitals.
var prefixedName = lazy.Regexp(`^listener\.name\.([\w-]{1,128})\.` +
	`(?:((?i:plain|scram-sha-256|scram-sha-512|gssapi|oauthbearer))\.)?([\w.-]{1,128})$`)

// isPerMechanism reports whether a setting may have a SASL mechanism after its listener's prefix.
func isPerMechanism(name string) bool {
	return name == reauthName || strings.HasPrefix(name, "sasl.") && name != mechanismsName
}

// listenerOf returns the listener that a name is for, in upper case, or "" if it has no listener's prefix.
func listenerOf(name string) string {
	if parts := prefixedName().FindStringSubmatch(name); parts != nil {
		return strings.ToUpper(parts[1])
	}
	return ""
}

// isListed reports whether the table has a name, with or without a listener's prefix before it.
func isListed(name string) bool {
	if parts := prefixedName().FindStringSubmatch(name); parts != nil {
		name = parts[3]
	}
	return brokerTable.byName[name] != nil
}

// listenerSetting returns the row for a name that starts with listenerPrefix.
func listenerSetting(name string) (*setting, error) {
	parts := prefixedName().FindStringSubmatch(name)
	if parts == nil {
		return nil, fmt.Errorf("%s is not a broker setting; write %sNAME.SETTING", quote(name), listenerPrefix)
	}
	mechanism, base := strings.ToLower(parts[2]), strings.ToLower(parts[3])
	rows, general := listenerRows(), brokerTable.byName[base]
	at := slices.IndexFunc(rows, func(row *setting) bool { return row.name == base })

	row := &setting{kind: password} // without effect, and it may hold one
	switch {
	case at >= 0 && (mechanism == "" || isPerMechanism(base)):
		row = rows[at]
	case mechanism+"."+base == plainUsersName:
		row.doc = "The users who may log in on this listener with PLAIN, as user_NAME=\"PASSWORD\"."
	case at >= 0:
		return nil, fmt.Errorf("%s cannot differ by mechanism; leave out %s", name, mechanism)
	case general != nil && general.hasEffect():
		return nil, fmt.Errorf("%s cannot differ by listener; set %s for the whole node", name, base)
	case general != nil:
		row.kind, row.safeguard = general.kind, general.safeguard
	default:
		if meant := resembledAfterListener(base); meant != "" {
			return nil, fmt.Errorf("%s is not a broker setting; did you mean it to end in %s?", name, meant)
		}
	}
	row.name = strings.ToLower(name)
	row.def = nil
	row.unlisted = true
	row.synonyms = []*setting{row}
	return row, nil
}

// resembledAfterListener also tries the later parts of a name, as a variable cannot show where a listener's name ends.
func resembledAfterListener(rest string) string {
	for ; strings.Count(rest, ".") > 0; _, rest, _ = strings.Cut(rest, ".") {
		if meant := resembled(rest); meant != "" {
			return meant
		}
	}
	return ""
}

// checkListenerNames refuses a setting that has missed its listener, which would then run without it.
// One for a listener that only other nodes have does no harm.
func (s *Static) checkListenerNames(set assigned) error {
	known, _ := set.protocols() // settleListeners has checked the map
	for _, name := range slices.Sorted(maps.Keys(set)) {
		a, listener := set[name], listenerOf(name)
		if listener == "" || known[listener] != "" || set.isControllerListener(listener) {
			continue
		}
		if row, _ := listenerSetting(name); !row.hasEffect() { // overlay has found it
			continue
		}
		asksForCertificates := strings.HasSuffix(name, clientAuthName) && !strings.EqualFold(a.Value, "none")
		isNearMiss := slices.ContainsFunc(s.listeners, func(l Listener) bool {
			return levenshtein.ComputeDistance(l.Name, listener) <= 2
		})
		if asksForCertificates || isNearMiss {
			return a.errorf("%s is for the listener %s, which neither %s nor %s has; "+
				"correct the name, or remove the setting", name, listener, listenersName, protocolMapName)
		}
	}
	return nil
}

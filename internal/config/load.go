package config

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Static is the settings that a node started with. It is immutable.
type Static struct {
	values    Overrides
	listeners []Listener
	ignored   []string

	clusterListen, clusterAdvertise string
	peers                           []Peer
	join                            []string
}

// Load reads and checks the start-up settings. Its error is one sentence that
// names the file, variable or flag at fault.
func Load(sources Sources) (*Static, error) {
	fromFile, err := fileAssignments(sources.File)
	if err != nil {
		return nil, err
	}
	set := make(assigned)
	all := [][]Assignment{fromFile, variableAssignments(sources.Environ), sources.Flags}
	for _, assignments := range all {
		if err := set.overlay(assignments); err != nil {
			return nil, err
		}
	}
	if err := set.checkShorthand(slices.Concat(all...)); err != nil {
		return nil, err
	}
	return newStatic(set)
}

// Ignored returns, sorted, the names that are set and have no effect in Partita.
func (s *Static) Ignored() []string { return slices.Clone(s.ignored) }

// assigned holds the winning assignment for each name, with canonical values.
type assigned map[string]Assignment

// overlay adds a stronger source. Any one name for a value displaces all the
// weaker sources' names for it, so a flag in hours beats a file in milliseconds.
func (set assigned) overlay(assignments []Assignment) error {
	stronger := make(assigned, len(assignments))
	for _, a := range assignments {
		row, err := brokerSetting(a.Name)
		if err == nil && row.synonyms[0].name == nodeIDName {
			a.Value, err = nodeIDIn(a)
		}
		if err == nil {
			a.Value, err = row.parse(a.Value)
		}
		if err != nil {
			return a.errorf("%w", err)
		}
		if a.Name == brokerIDName && a.Value == "-1" {
			continue
		}
		for _, synonym := range row.synonyms {
			delete(set, synonym.name)
		}
		a.Name = row.name // which differs in the letter case of a listener
		stronger[a.Name] = a
	}
	maps.Copy(set, stronger)
	return nil
}

// get returns the assignment of a name in the table, or else its default.
func (set assigned) get(name string) Assignment {
	a, ok := set[name]
	if def := brokerTable.byName[name].def; !ok && def != nil {
		return Assignment{Name: name, Value: *def}
	}
	return a
}

// first returns the assignment of the first of the names that is set.
func (set assigned) first(names ...string) (Assignment, bool) {
	for _, name := range names {
		if a, ok := set[name]; ok {
			return a, true
		}
	}
	return Assignment{}, false
}

func newStatic(set assigned) (*Static, error) {
	s := &Static{values: make(Overrides, len(set))}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if err := set.checkHonoured(set[name]); err != nil {
			return nil, err
		}
		s.values[name] = set[name].Value
	}
	for _, settle := range []func(assigned) error{s.settleNodeID, s.settleDataDir, s.settleListeners, s.settleCluster, s.checkRanges, s.checkTimeouts, checkACLSwitches} {
		if err := settle(set); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		_, listener := listenerSetting(name)
		if row := brokerTable.byName[name]; (row == nil || !row.hasEffect()) && s.findListener(listener) < 0 {
			s.ignored = append(s.ignored, name)
		}
	}
	return s, nil
}

// safeguards are the plug-ins that a user relies on to refuse requests. Running
// without one would leave the node open, so naming one stops start-up.
var safeguards = map[string]string{
	"alter.config.policy.class.name": "policy for changes of settings",
	"create.topic.policy.class.name": "policy for new topics",
}

// checkHonoured refuses an assignment that would not do what the user means by it.
func (set assigned) checkHonoured(a Assignment) error {
	row, _ := brokerSetting(a.Name) // overlay has found it
	switch {
	case a.Name == VersionName:
		return a.errorf("%s reports the version and cannot be set; remove it", a.Name)
	case safeguards[a.Name] != "" && a.Value != "":
		return a.errorf("%s is set, but Partita enforces no %s; remove the setting to run without that protection", a.Name, safeguards[a.Name])
	case !row.hasEffect():
		return nil
	case strings.Contains(a.Value, "${") && set["config.providers"].Value != "":
		return a.errorf("%s refers to a config provider, which Partita does not run; give the value itself, or set %s", a.Name, variableFor(a.Name))
	case strings.HasPrefix(a.Value, `"`) && strings.HasSuffix(a.Value, `"`):
		return a.errorf("%s is in quotes, which would become part of its value; remove them", a.Name)
	case strings.ContainsRune(a.Value, utf8.RuneError) && row.kind == password:
		return a.errorf("%s is not UTF-8; save it in that encoding", a.Name)
	case strings.ContainsRune(a.Value, utf8.RuneError):
		return a.errorf("%s has the value %s, which is not UTF-8; save it in that encoding", a.Name, quote(a.Value))
	default:
		return nil
	}
}

// settleNodeID gives the id's two names one value.
func (s *Static) settleNodeID(set assigned) error {
	id, ok := set.first(nodeIDName, brokerIDName)
	if !ok {
		return nil
	}
	if older, ok := set[brokerIDName]; ok && older.Value != id.Value {
		return id.errorf("%s is %s but its older name %s is %s; remove one of them", nodeIDName, id.Value, brokerIDName, older.Value)
	}
	s.values[nodeIDName], s.values[brokerIDName] = id.Value, id.Value
	return nil
}

// settleDataDir gives the data directory's two names one value.
func (s *Static) settleDataDir(set assigned) error {
	a, ok := set.first(dataDirsName, dataDirName)
	if !ok {
		return nil
	}
	dirs := filledItems(a.Value)
	if len(dirs) != 1 {
		return a.errorf("%s names %d directories (commas separate them), but a node keeps its data in exactly one", a.Name, len(dirs))
	}
	s.values[dataDirsName], s.values[dataDirName] = dirs[0], dirs[0]
	return nil
}

// checkRanges refuses a lower bound that is above its upper one.
func (s *Static) checkRanges(set assigned) error {
	b := s.Resolve(nil, nil)
	if err := b.topicDefaults.checkCompactionLags(cleanerPrefix); err != nil {
		return set[cleanerPrefix+"min.compaction.lag.ms"].errorf("%w", err)
	}
	if err := b.Group.Consumer.check(set); err != nil {
		return err
	}
	if b.Group.MinSessionTimeout > b.Group.MaxSessionTimeout {
		const low, high = "group.min.session.timeout.ms", "group.max.session.timeout.ms"
		a, _ := set.first(low, high)
		return a.errorf("%s (%s) must not be above %s (%s)", low, set.get(low).Value, high, set.get(high).Value)
	}
	return nil
}

// filledItems is items without the empty ones that a stray comma makes.
func filledItems(raw string) []string {
	return slices.DeleteFunc(items(raw), func(item string) bool { return item == "" })
}

package config

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Static is the settings that a node started with. It is immutable.
type Static struct {
	values    Overrides
	listeners []Listener

	ignored, leftovers []string
	variables          []variableUse
	displacedDataDir   string

	clusterListen, clusterAdvertise string
	peers                           []Peer
	join                            []string
	fromVoters                      bool
}

// Load reads and checks the start-up settings. Its error joins one sentence for
// each fault, which names the file, variable or flag that it is in.
func Load(sources Sources) (*Static, error) {
	r := &reading{set: make(assigned)}
	if err := r.readFile(sources.File); err != nil {
		return nil, err
	}
	dataDirOfFile := r.set.dataDir()
	r.readVariables(sources.Environ)
	r.overlay(sources.Flags)

	s := r.settle()
	if len(r.faults) > 0 {
		return nil, errors.Join(r.faults...)
	}
	s.ignored = s.findIgnored(r.set)
	s.leftovers = r.leftovers
	s.variables = r.variableUses()
	if strings.HasPrefix(r.set.dataDir().Origin, variableOrigin+kafkaPrefix) {
		s.displacedDataDir = strings.Trim(dataDirOfFile.Value, ",")
	}
	return s, nil
}

// Ignored returns, sorted, the names that are set and have no effect in Partita.
func (s *Static) Ignored() []string { return slices.Clone(s.ignored) }

// DisplacedDataDir returns the data directory that would be used but for a KAFKA_ variable, or "" if none has a say.
func (s *Static) DisplacedDataDir() string { return s.displacedDataDir }

// reading is one call of Load. It goes on after a fault, so that one start shows them all.
type reading struct {
	set assigned
	all []Assignment // also those that lost, weakest first

	faults             []error
	badValues          []string // the strongest name of each setting that has one
	leftovers          []string
	fromKafkaVariables []Assignment
}

// refuse notes a fault, unless err is nil.
func (r *reading) refuse(err error) {
	if err != nil {
		r.faults = append(r.faults, err)
	}
}

// assigned holds the winning assignment for each name, with canonical values.
type assigned map[string]Assignment

// overlay adds a stronger source. Any one name for a value displaces all the
// weaker sources' names for it, so a flag in hours beats a file in milliseconds.
func (r *reading) overlay(assignments []Assignment) {
	stronger := make(assigned, len(assignments))
	for _, a := range assignments {
		row, err := brokerSetting(a.Name)
		if err != nil {
			r.refuse(a.errorf("%w", err))
			continue
		}
		if row.synonyms[0].name == nodeIDName {
			a.Value, err = nodeIDIn(a)
		}
		if err == nil {
			a.Value, err = row.parse(a.Value)
		}
		if err != nil {
			r.refuse(a.errorf("%w", err))
			r.badValues = append(r.badValues, row.synonyms[0].name)
			continue
		}
		if a.Name == brokerIDName && a.Value == "-1" {
			continue
		}
		for _, synonym := range row.synonyms {
			delete(r.set, synonym.name)
		}
		a.Name = row.name // which differs in the letter case of a listener
		stronger[a.Name] = a
		r.all = append(r.all, a)
	}
	maps.Copy(r.set, stronger)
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

// dataDir returns the assignment that names the data directory, or else the default.
func (set assigned) dataDir() Assignment {
	if a, ok := set.first(dataDirsName, dataDirName); ok {
		return a
	}
	return set.get(dataDirsName)
}

// settle checks the settings against each other, and works out what follows from them.
func (r *reading) settle() *Static {
	s := &Static{values: make(Overrides, len(r.set))}
	for _, name := range slices.Sorted(maps.Keys(r.set)) {
		r.refuse(r.set.checkHonoured(r.set[name]))
		s.values[name] = r.set[name].Value
	}
	for _, settle := range []func(assigned) error{
		s.settleNodeID, s.settleDataDir, s.checkRanges, checkACLSwitches, checkBootstrap, checkRegistry,
		s.settleRemote,
	} {
		r.refuse(settle(r.set))
	}
	// Each of these builds on those before it, and would only repeat their faults in other words.
	r.refuse(cmp.Or(r.set.checkShorthand(r.all), s.settleListeners(r.set), s.checkListenerNames(r.set)))
	if !slices.Contains(r.badValues, nodeIDName) && !slices.Contains(r.badValues, rolesName) {
		r.refuse(s.settleCluster(r))
		r.refuse(s.checkTimeouts(r.set))
	}
	return s
}

func (s *Static) findIgnored(set assigned) []string {
	var ignored []string
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if !s.heeds(name) {
			ignored = append(ignored, name)
		}
	}
	return ignored
}

// heeds reports whether a name that is set has an effect on this node.
func (s *Static) heeds(name string) bool {
	row, _ := brokerSetting(name) // overlay has found it
	listener := s.findListener(listenerOf(name))
	switch {
	case name == rolesName, name == votersName, name == controllersName:
		return s.fromVoters || len(s.peers)+len(s.join) == 0
	case name == remoteSystemName, name == remoteEndpointName, name == remoteRegionName:
		return s.values[remoteURLName] != ""
	case listenerOf(name) == "":
		return row.hasEffect()
	case listener >= 0 && strings.HasSuffix(name, plainUsersName):
		login := s.listeners[listener].SASL
		return login != nil && len(login.PlainUsers) > 0
	default:
		return listener >= 0 && row.hasEffect()
	}
}

// checkHonoured refuses an assignment that would not do what the user means by it.
func (set assigned) checkHonoured(a Assignment) error {
	row, _ := brokerSetting(a.Name) // overlay has found it
	switch {
	case a.Name == VersionName:
		return a.errorf("%s reports the version and cannot be set; remove it", a.Name)
	case row.checkSafeguard(a.Value) != nil:
		return a.errorf("%w", row.checkSafeguard(a.Value))
	case !row.hasEffect():
		return nil
	case strings.Contains(a.Value, "${") && set["config.providers"].Value != "":
		return a.errorf("%s refers to a config provider, which Partita does not run; give the value itself, or set %s",
			a.Name, variableFor(a.Name))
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
		return id.errorf("%s is %s but its older name %s is %s; remove one of them",
			nodeIDName, id.Value, brokerIDName, older.Value)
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
		return a.errorf("%s names %d directories (commas separate them), but a node keeps its data in exactly one",
			a.Name, len(dirs))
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
	if err := b.Group.checkStatic(set); err != nil {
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

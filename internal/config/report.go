package config

import (
	"log/slog"
	"strings"
)

// variableUse is what became of one KAFKA_ variable. Nobody may have meant it for Partita.
type variableUse struct {
	variable, setting string
	value             string // empty if it may hold a secret
	beatenBy          string // the origin of a stronger value, if there is one
}

func (r *reading) variableUses() []variableUse {
	var uses []variableUse
	for _, a := range r.fromKafkaVariables {
		row, _ := brokerSetting(a.Name) // readVariables has found it
		use := variableUse{variable: strings.TrimPrefix(a.Origin, variableOrigin), setting: row.name}
		holdsPEM := strings.Contains(a.Value, "-----BEGIN") // a key may have been given in place of its file
		if row.hasEffect() && row.kind != password && !holdsPEM {
			use.value = a.Value
		}
		for _, synonym := range row.synonyms {
			if winner, ok := r.set[synonym.name]; ok && r.set[row.name].Origin != a.Origin {
				use.beatenBy = winner.Origin
			}
		}
		uses = append(uses, use)
	}
	return uses
}

// Report logs what the operator could not tell otherwise: which KAFKA_ variables count, and which names are unknown.
func (s *Static) Report(logger *slog.Logger) {
	for _, use := range s.variables {
		switch {
		case use.beatenBy != "":
			logger.Warn("a Kafka variable yields to a stronger source", "variable", use.variable, "to", use.beatenBy)
		case use.value == "":
			logger.Info("read a Kafka variable", "variable", use.variable, "setting", use.setting, "value", "(hidden)")
		default:
			logger.Info("read a Kafka variable", "variable", use.variable, "setting", use.setting, "value", use.value)
		}
	}
	if len(s.leftovers) > 0 {
		logger.Warn("these names are not broker settings, and are passed over", "names", s.leftovers)
	}
}

package client

import (
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/tools/cli/fail"
)

// LoadFile reads a Java client's properties file.
func LoadFile(path string) (Settings, error) {
	file, err := config.ReadProperties(path)
	if err != nil {
		return Settings{}, fail.Input("cannot read the properties file %q: %w", path, err)
	}
	settings, err := fromProperties(file.Map())
	if err != nil {
		return Settings{}, fail.Input("in %q, %w", path, err)
	}
	return settings, nil
}

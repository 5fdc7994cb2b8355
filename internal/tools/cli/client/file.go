package client

import (
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// LoadFile reads a Java client's properties file.
func LoadFile(path string) (Settings, error) {
	file, err := config.ReadProperties(path)
	if err != nil {
		return Settings{}, render.Invalid("cannot read the properties file %q: %w", path, err)
	}
	settings, err := fromProperties(file.Map())
	if err != nil {
		return Settings{}, render.Invalid("in %q, %w", path, err)
	}
	return settings, nil
}

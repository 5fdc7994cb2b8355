package object

import (
	"fmt"

	"github.com/partita-log/partita/internal/config"
)

// Open returns the store that the settings name. It makes no request, so a first call finds out whether it is there.
func Open(remote config.Remote) (Store, error) { return open(remote, defaultLimits) }

func open(remote config.Remote, limits limits) (Store, error) {
	location, err := remote.Location()
	switch {
	case err != nil:
		return nil, fmt.Errorf("remote.storage.url %w", err)
	case location.Folder != "":
		return newFolder(location.Folder, limits), nil
	default:
		return newS3(remote, location, limits)
	}
}

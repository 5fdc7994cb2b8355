package quorum

import (
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/storage/disk"
)

// StoredImage returns the metadata of a stopped node. It includes entries that may not have been committed, since the
// stored commit index lags.
func StoredImage(fs disk.FS) (*metadata.Image, error) {
	log, err := openLog(Options{FS: fs})
	if err != nil {
		return nil, err
	}
	defer log.table.Close()
	if log.cache == nil { // it has yet to join a cluster
		return metadata.Empty(), nil
	}
	last, err := log.replay(log.lastIndex())
	return last.image, err
}

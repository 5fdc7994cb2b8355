package node

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/cluster/quorum"
	"github.com/partita-log/partita/internal/node/restore"
)

// restoring is the state of a start with Options.Restore.
type restoring struct {
	restorer restore.Cluster
	restored *restore.Report
}

// planRestore makes no request, so a flag that is left on does not tie later starts to the bucket.
func (n *Node) planRestore(repair *quorum.Repair) error {
	if n.bucket == nil {
		return errors.New("--restore needs the bucket to restore from; set remote.storage.url")
	}
	image, err := quorum.StoredImage(n.dir.FS)
	if err != nil {
		return err
	}
	switch bucket := image.Bucket(); {
	case isUnused(image) && len(n.store.Replicas()) == 0:
		repair.Refound = image.Index() > 0 // as by a start that was refused its bucket
	case bucket.Restored.Index != 0 && !bucket.Disowned:
		return nil
	case bucket.Incarnation != 0 && !bucket.Disowned && len(image.Nodes()) > 1: // it may have joined with the flag
		return nil
	default:
		return fmt.Errorf("--restore needs an empty data directory, and %s holds a cluster; "+
			"choose another with --data, or start without --restore", n.dir.FS.Path("."))
	}
	n.restorer = restore.Cluster{Bucket: n.bucket, FS: n.dir.FS, Settings: n.static, Logger: n.logger}
	repair.Restore = n.restorer.Found
	return nil
}

// isUnused reports whether nothing has been stored in a cluster but its nodes.
func isUnused(image *metadata.Image) bool {
	groups, _ := image.GroupSettingsSize()
	return image.TopicCount()+image.Users().Len()+image.ACLs().Len()+image.Quotas().Len()+groups == 0 &&
		len(image.ClusterSettings()) == 0 && image.Bucket().Incarnation == 0
}

func (n *Node) reportRestore() error {
	switch image := n.quorum.Image(); {
	case !n.options.Restore:
	case image.Bucket().Restored.Index == 0:
		n.logger.Warn("--restore has no effect, since this node's cluster is running on its own data; remove it")
	default:
		n.restored = restore.NewReport(image, n.settings.Load(), n.restorer.Damaged)
		n.restored.Log(n.logger)
	}
	return nil
}

// Restored is nil unless the node was started with Options.Restore, in a cluster that has been restored.
func (n *Node) Restored() *restore.Report { return n.restored }

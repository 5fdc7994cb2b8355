package node

import (
	"errors"
	"fmt"

	"github.com/partita-log/partita/internal/storage/disk"
)

func (n *Node) mendTables() error {
	if !n.options.MendTables {
		return nil
	}
	mended, err := n.dir.MendTables()
	if err != nil {
		return fmt.Errorf("mend the data directory's tables: %w", err)
	}
	if len(mended) == 0 {
		n.logger.Warn("--mend-tables found nothing that it can mend; remove it")
	}
	for _, file := range mended {
		n.logger.Warn("mended a damaged page, and lost nothing; check this machine's disk and memory", "file", file)
	}
	return nil
}

// withRollbackRemedy adds what the operator can do about a table that was refused. It returns other errors as they are.
func (n *Node) withRollbackRemedy(err error) error {
	const (
		mend    = "start once with partita serve --mend-tables, which loses nothing"
		replace = "move the data directory aside and start with an empty one, " +
			"if a majority of the voters runs without this node and other nodes hold its partitions"
	)
	rollback, refused := errors.AsType[*disk.RollbackError](err)
	switch member := n.settings.Load().ClusterListen != ""; {
	case !refused:
		return err
	case rollback.Mendable && member:
		return fmt.Errorf("%w; %s, or %s", rollback, mend, replace)
	case rollback.Mendable:
		return fmt.Errorf("%w; %s", rollback, mend)
	case member:
		return fmt.Errorf("%w; %s", rollback, replace)
	default:
		return fmt.Errorf("%w; restore the whole data directory from a backup", rollback)
	}
}

package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/storage/datafile"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/table"
)

// A repair moves the manifest and the tables to repairFolder, and only then writes its plan there. From those, and from
// data files that it never changes, it makes new ones; after an interruption it makes them again. No store opens
// until the folder has been given its final name.
const (
	repairFolder = "repairing"
	planFile     = repairFolder + "/plan"

	kindPlan  envelope.Kind = 1 // the first pack that the repair writes
	planBytes               = 2 + 4 + 4
)

// Repaired is what a repair found and did.
type Repaired struct {
	Logs     int           // how many the store has
	Findings []string      // what was wrong; none if nothing was changed
	Doubted  []RepairedLog // those that may differ from what they were
	Aside    string        // the folder with the files that were replaced
}

// RepairedLog is a log that a repair could not take over as it was.
type RepairedLog struct {
	ID         ReplicaID
	Start, End kafka.Offset
	// Rebuilt means that its rows were lost, so deleted, compacted or truncated records may have returned.
	Rebuilt bool
	Lost    []OffsetRange // marked as damaged
	Gaps    []OffsetRange // of a rebuilt log: no file has them, be it for compaction, deletion or damage
}

// OffsetRange is the offsets from one up to another.
type OffsetRange struct{ From, To kafka.Offset }

// BucketCopy is what a stopped node knows of a log's copy in the bucket.
type BucketCopy struct {
	Tiered bool             // the log may have let go of records
	Head   *log.ArchiveHead // nil if the node's copy of the bucket's tables cannot be read
}

// BucketCopies is nil in a cluster without a bucket.
type BucketCopies func(ReplicaID) BucketCopy

// Repair rebuilds the tables and the manifest of a stopped store that cannot be opened, or whose tables are damaged.
// It leaves any other as it is. It may be interrupted anywhere, and run again.
func Repair(ctx context.Context, fsys disk.FS, copies BucketCopies) (*Repaired, error) {
	report := new(Repaired)
	in, err := inspect(disk.View{FS: fsys})
	if err == nil {
		report.Logs = len(in.Replicas())
		err = errors.Join(in.verify(ctx), in.Close())
	}
	if !needsRepair(err) {
		return report, err
	}
	report = new(Repaired)
	report.note(err)
	firstPack, err := setAside(fsys)
	if err == nil {
		err = salvageAll(ctx, fsys, firstPack, copies, report)
	}
	if err == nil {
		report.Aside, err = finishRepair(fsys)
	}
	return report, err
}

// note names files by where they were, and each finding once.
func (r *Repaired) note(damage error) {
	finding := strings.ReplaceAll(damage.Error(), repairFolder+"/", "")
	if !slices.Contains(r.Findings, finding) {
		r.Findings = append(r.Findings, finding)
	}
}

func refuseHalfRepaired(fsys disk.FS) error {
	names, err := fsys.List(".")
	if slices.Contains(names, repairFolder) {
		return badRows{fmt.Errorf("%s shows that a repair was interrupted", fsys.Path(repairFolder))}
	}
	return err
}

// asManifestDamage is given a failure to open the manifest. What the system refused is no damage, and neither is what
// can be mended without loss.
func asManifestDamage(fsys disk.FS, err error) error {
	if rollback, ok := errors.AsType[*disk.RollbackError](err); ok && rollback.Mendable {
		return fmt.Errorf("%w; start once with partita serve --mend-tables, which loses nothing", err)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return badRows{fmt.Errorf("%s is missing", fsys.Path(manifestFile))}
	}
	if errors.As(err, new(*fs.PathError)) || disk.IsFull(err) || disk.IsOutOfDescriptors(err) {
		return err
	}
	return badRows{fmt.Errorf("%s cannot be opened: %w", fsys.Path(manifestFile), err)}
}

// setAside returns the first pack that the repair may write.
func setAside(fsys disk.FS) (datafile.ID, error) {
	if err := errors.Join(fsys.MkdirAll(repairFolder+"/"+datafile.Folder), fsys.MkdirAll(datafile.Folder)); err != nil {
		return 0, err
	}
	if err := syncAll(fsys, repairFolder, "."); err != nil {
		return 0, err
	}
	firstPack, err := readPlan(fsys)
	if !errors.Is(err, fs.ErrNotExist) {
		return firstPack, err
	}
	if err := moveAside(fsys, ".", append(disk.TableFiles(manifestFile), table.Folder)); err != nil {
		return 0, err
	}
	ids, err := listDataFiles(fsys)
	if err != nil {
		return 0, err
	}
	firstPack = datafile.FirstPack
	if content, _ := readStoredManifest(asideView(fsys)); content != nil { // the salvage reports its damage
		firstPack = content.state.NextPack
	}
	if len(ids) > 0 {
		firstPack = max(firstPack, ids[len(ids)-1]+1)
	}
	return firstPack, writePlan(fsys, firstPack)
}

// moveAside durably moves those of a folder's entries that exist.
func moveAside(fsys disk.FS, folder string, names []string) error {
	for _, name := range names {
		aside := repairFolder + "/" + name
		var err error
		if exists(fsys, aside) { // a power loss has left both names
			err = errors.Join(syncAll(fsys, repairFolder+"/"+folder), fsys.Remove(name))
		} else {
			err = fsys.Rename(name, aside)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := syncAll(fsys, repairFolder+"/"+folder); err != nil {
		return err
	}
	return syncAll(fsys, folder)
}

func exists(fsys disk.FS, name string) bool {
	f, err := disk.View{FS: fsys}.Open(name)
	return err == nil && f.Close() == nil
}

// asideView shows the store as it was before the repair.
func asideView(fsys disk.FS) disk.View {
	return disk.View{FS: fsys, Locate: func(name string) string {
		aside := repairFolder + "/" + name
		if path.Dir(name) == datafile.Folder && !exists(fsys, aside) {
			return name
		}
		return aside
	}}
}

func readPlan(fsys disk.FS) (datafile.ID, error) {
	f, err := fsys.Open(planFile)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	sealed := make([]byte, planBytes)
	_, readErr := f.ReadAt(sealed, 0)
	body, err := envelope.OpenAs(kindPlan, 0, sealed)
	if err := errors.Join(readErr, err); err != nil {
		return 0, fmt.Errorf("%s: %w; restore the data directory from a backup", fsys.Path(planFile), err)
	}
	return datafile.ID(be.Uint32(body)), nil
}

func writePlan(fsys disk.FS, firstPack datafile.ID) error {
	const draft = planFile + ".new"
	f, err := fsys.Create(draft)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(envelope.Seal(kindPlan, 0, be.AppendUint32(nil, uint32(firstPack))), 0)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(draft, planFile); err != nil {
		return err
	}
	return syncAll(fsys, repairFolder)
}

func finishRepair(fsys disk.FS) (aside string, _ error) {
	names, err := fsys.List(".")
	if err != nil {
		return "", err
	}
	for n := 1; aside == "" || slices.Contains(names, aside); n++ {
		aside = fmt.Sprintf("replaced.%d", n)
	}
	if err := fsys.Rename(repairFolder, aside); err != nil {
		return "", err
	}
	return fsys.Path(aside), syncAll(fsys, ".")
}

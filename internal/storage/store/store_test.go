package store

import (
	"log/slog"
	"testing"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/storage/disk"
)

func TestAnIdleLogLeavesNothingOnDisk(t *testing.T) {
	scenario(t, func(r *rig) {
		r.wantBatches(r.log(1), 0)
		r.reopen()
		r.wantFiles()
		if replicas := r.Replicas(); len(replicas) > 0 {
			r.t.Fatalf("the store lists %v", replicas)
		}
	})
}

func TestManyLogsShareFewFiles(t *testing.T) {
	scenario(t, func(r *rig) {
		const logs, cached, journals = 50, 4, 2
		for n := range 2 * logs {
			r.commit(r.log(n%logs), small)
			if open := r.fs.OpenFiles(); open > cached+journals+len(r.tables.Tables()) {
				r.t.Fatalf("%d files are open", open)
			}
		}
		r.restart(r.fs.Crash(nil))
		for n := range logs {
			r.wantBatches(r.log(n), 2)
		}
	})
}

func TestOnTheRealFileSystem(t *testing.T) {
	files, err := disk.OpenOS(t.TempDir())
	r := newRig(t)
	r.must(err)
	defer files.Close()
	for life := range 3 {
		r.Store, err = Open(Options{
			FS: files, Reserve: NewReserve(files, testReserveBytes),
			Settings:  func() *config.Broker { return &r.settings },
			OpenFiles: 4, Logger: slog.New(slog.DiscardHandler), OnFatal: func(err error) { t.Error(err) },
		})
		r.must(err)
		r.wantBatches(r.log(1), 2*life)
		r.append(r.log(1), small)
		r.append(r.log(1), large)
		r.must(r.Close())
	}
}

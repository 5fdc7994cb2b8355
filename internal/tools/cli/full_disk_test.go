package cli_test

import (
	"log/slog"
	"testing"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// TestScriptsOnASmallDisk has a node whose disk is full after a megabyte.
func TestScriptsOnASmallDisk(t *testing.T) {
	t.Parallel()
	settings, err := config.Load(config.Sources{Environ: []string{
		"PARTITA_LISTENERS=PLAINTEXT://127.0.0.1:0", "PARTITA_HTTP_LISTENER=off",
		"PARTITA_LOG_JOURNAL_BYTES=1048576", "PARTITA_LOG_RESERVE_BYTES=1000000",
	}})
	if err != nil {
		t.Fatal(err)
	}
	files := disktest.New()
	started, err := node.Start(t.Context(), node.Options{
		Settings: settings, Machine: node.Machine{FS: files}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = started.Kill() }) // its data is of no further use
	files.SetFree(1 << 20)
	runScripts(t, "testdata/small-disk", "PARTITA_BROKERS="+started.Addr())
}

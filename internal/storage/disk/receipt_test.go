package disk_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/storage/disk"
)

const (
	tableFile, receiptFile = "t.db", "t.db.last"
	// A meta page has a header of 16 bytes that nothing reads, then 64 bytes that count, and then zeros.
	checkedFrom, checkedTo = 16, 80
)

var pageBytes = os.Getpagesize()

// history holds a table's files as they were after each update. Update n stores the number n.
type history struct {
	t                *testing.T
	fsys             *disk.OS
	tables, receipts [][]byte
}

func newHistory(t *testing.T, updates int) *history {
	h := &history{t: t, fsys: openOS(t)}
	table, err := h.fsys.OpenTable(tableFile)
	testutil.Must(t, err)
	for n := range updates {
		testutil.Must(t, table.Update(func(w disk.Writer) error { return w.Put([]byte("n"), fmt.Append(nil, n)) }))
		h.tables, h.receipts = append(h.tables, h.read(tableFile)), append(h.receipts, h.read(receiptFile))
	}
	testutil.Must(t, table.Close())
	return h
}

// read returns nil for a missing file.
func (h *history) read(name string) []byte {
	data, err := os.ReadFile(h.fsys.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		testutil.Must(h.t, err)
	}
	return data
}

// pageOf returns where update n wrote its meta page.
func (h *history) pageOf(n int) int {
	if bytes.Equal(h.tables[n][:pageBytes], h.tables[n-1][:pageBytes]) {
		return pageBytes
	}
	return 0
}

// changed returns the table after update n, with other bytes at a position.
func (h *history) changed(n, position int, data ...byte) []byte {
	table := bytes.Clone(h.tables[n])
	copy(table[position:], data)
	return table
}

// outcome opens the given files, and mends them if it is told to. A nil receipt is none, as the first release left it.
func (h *history) outcome(table, receipt []byte) string {
	testutil.Must(h.t, errors.Join(h.fsys.Remove(tableFile), h.fsys.Remove(receiptFile)))
	testutil.Must(h.t, os.WriteFile(h.fsys.Path(tableFile), table, 0o600))
	if receipt != nil {
		testutil.Must(h.t, os.WriteFile(h.fsys.Path(receiptFile), receipt, 0o600))
	}
	stored, err := h.open()
	refusal, refused := errors.AsType[*disk.RollbackError](err)
	if !refused {
		testutil.Must(h.t, err)
		return "opens with " + stored
	}
	if !bytes.Equal(h.read(tableFile), table) || !bytes.Equal(h.read(receiptFile), receipt) {
		h.t.Fatalf("the refusal %q changed the files", err)
	}
	_, err = h.fsys.MendTables()
	testutil.Must(h.t, err)
	stored, err = h.open()
	if refusal.Mendable != (err == nil) {
		h.t.Fatalf("%+v was followed by %v", *refusal, err)
	}
	if err != nil {
		return "refused"
	}
	return "refused, then mended to " + stored
}

func (h *history) open() (stored string, _ error) {
	table, err := h.fsys.OpenTable(tableFile)
	if err != nil {
		return "", err
	}
	err = table.View(func(r disk.Reader) error {
		stored = string(r.Get([]byte("n")))
		return nil
	})
	return stored, errors.Join(err, table.Close())
}

func (h *history) want(what string, table, receipt []byte, outcomes ...string) {
	h.t.Helper()
	if got := h.outcome(table, receipt); !slices.Contains(outcomes, got) {
		h.t.Fatalf("%s: the table %s, want %q", what, got, outcomes)
	}
}

func TestAFlippedBitInAMetaPageNeverRollsATableBack(t *testing.T) {
	// The two cases also differ in which page is the newer.
	for name, last := range map[string]int{"with a receipt": 3, "of the first release": 4} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHistory(t, last+1)
			receipt, stride := h.receipts[last], 7 // a bit of every byte
			if name == "of the first release" {
				receipt, stride = nil, 1 // without a receipt, the verdict rests on which bit it is
			}
			for _, page := range []int{0, pageBytes} {
				for bit := 0; bit < 8*checkedTo; bit += stride {
					want := fmt.Sprint("opens with ", last)
					if page == h.pageOf(last) && bit/8 >= checkedFrom && bit/8 < checkedTo {
						want = fmt.Sprint("refused, then mended to ", last)
					}
					at := page + bit/8
					table := h.changed(last, at, h.tables[last][at]^1<<(bit%8))
					h.want(fmt.Sprintf("bit %d of byte %d", bit%8, at), table, receipt, want)
				}
			}
		})
	}
}

func TestATornMetaPageNeedsNoOperator(t *testing.T) {
	t.Parallel()
	h := newHistory(t, 5)
	page := h.pageOf(4)
	old := h.tables[3][page : page+checkedTo]
	either := []string{"opens with 3", "opens with 4"}
	// No update syncs the receipt, so the power cut may leave none that can be read.
	for _, receipt := range [][]byte{h.receipts[3], {}} {
		for at := range checkedTo {
			h.want(fmt.Sprint("written up to byte ", at), h.changed(4, page+at, old[at:]...), receipt, either...)
			h.want(fmt.Sprint("written from byte ", at), h.changed(4, page, old[:at]...), receipt, either...)
		}
		h.want("zeros", h.changed(4, page, make([]byte, 512)...), receipt, "opens with 3")
		lastByte := page + checkedTo - 1
		h.want("all but a bit", h.changed(4, lastByte, h.tables[4][lastByte]^1), receipt, "opens with 4")
	}
	for _, at := range []int{40, 64, 72} {
		h.want(fmt.Sprint("no receipt, up to byte ", at), h.changed(4, page+at, old[at:]...), nil, "opens with 3")
	}
}

func TestWorseDamageToMetaPages(t *testing.T) {
	t.Parallel()
	h := newHistory(t, 5)
	newer := h.pageOf(4)
	older := h.pageOf(3)
	receipt := h.receipts[4]
	noise := make([]byte, pageBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	for _, damage := range [][]byte{noise, make([]byte, 512)} {
		h.want("the newer page", h.changed(4, newer, damage...), receipt, "refused, then mended to 4")
		h.want("the older page", h.changed(4, older, damage...), receipt, "opens with 4")
		h.want("the newer page, of the first release", h.changed(4, newer, damage...), nil, "refused")
	}
	h.want("the unused end of a page", h.changed(4, newer+checkedTo, noise[checkedTo:]...), nil, "opens with 4")
	h.want("both pages", h.changed(4, 0, slices.Concat(noise, noise)...), receipt, "refused")
	h.want("an empty file", []byte{}, receipt, "refused")
	h.want("a lost write", h.changed(4, newer, h.tables[3][newer:newer+pageBytes]...), receipt, "refused")
	h.want("an old copy", h.tables[1], receipt, "refused")
	h.want("the receipt", h.tables[4], noise, "opens with 4")
}

// The first release leaves a receipt alone, so one that it ran on after this one has a receipt that lags.
func TestAReceiptThatLags(t *testing.T) {
	t.Parallel()
	h := newHistory(t, 5)
	root := h.pageOf(4) + 32
	flipped := h.changed(4, root, h.tables[4][root]^1)
	h.want("a flipped bit", flipped, h.receipts[1], "opens with 4")
	h.want("no damage", h.tables[4], h.receipts[1], "opens with 4")
	if !bytes.Equal(h.read(receiptFile), h.receipts[4]) {
		t.Error("opening the table did not bring its receipt up to date")
	}
}

func TestANewTableIsNotHeldToAnOldReceipt(t *testing.T) {
	h := newHistory(t, 5)
	testutil.Must(t, h.fsys.Remove(tableFile))
	if stored, err := h.open(); stored != "" || err != nil {
		t.Fatalf("got %q and %v", stored, err)
	}
}

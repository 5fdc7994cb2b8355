package table

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"testing"

	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

const specimenKeys = 70

// specimen is two tables. The newer one, which gets damaged, has several blocks and hides every row of the older,
// so a row that is stepped over shows as a wrong answer.
type specimen struct {
	fs     *disktest.FS
	live   []Info
	want   model
	rows   []Row
	intact []byte
	file   disk.File
}

func newSpecimen(t testing.TB) *specimen {
	p := &specimen{fs: disktest.New(), want: span(0, specimenKeys, "a newer value")}
	maps.Copy(p.want, span(20, 30, ""))
	s := open(t, p.fs, nil)
	add(t, s, span(0, specimenKeys, "old"), p.want)
	p.live, p.rows = s.Tables(), p.want.live(nil, nil)
	var err error
	p.file, err = p.fs.Open(p.live[1].ID.file())
	must(t, err)
	p.intact = make([]byte, p.live[1].Bytes)
	_, err = p.file.ReadAt(p.intact, 0)
	must(t, err)
	return p
}

func (p *specimen) put(t testing.TB, data []byte) {
	_, err := p.file.WriteAt(data, 0)
	must(t, errors.Join(err, p.file.Truncate(int64(len(data)))))
}

func isDamage(err error) bool {
	_, is := errors.AsType[*Damage](err)
	return is
}

// check reads the damaged file through a set that was opened before the damage, and one that is opened after.
func (p *specimen) check(t testing.TB, what string, damaged []byte) {
	p.put(t, p.intact)
	before, err := Open(p.fs, p.live)
	must(t, err)
	defer before.Close()
	p.put(t, damaged)
	p.checkSet(t, what, before)

	after, err := Open(p.fs, p.live)
	if !isDamage(err) {
		must(t, err)
		defer after.Close()
		p.checkSet(t, what, after)
	}
}

func (p *specimen) checkSet(t testing.TB, what string, s *Set) {
	if err := s.Verify(t.Context(), func(int) {}); !isDamage(err) {
		t.Fatalf("%s: Verify returns %v", what, err)
	}
	got, err := collect(s, nil, nil)
	want := p.rows
	if isDamage(err) {
		want = want[:min(len(got), len(want))]
	} else {
		must(t, err)
	}
	if !sameRows(got, want) {
		t.Fatalf("%s: Scan visits wrong rows, and returns %v", what, err)
	}
	for i := 0; i <= specimenKeys; i += 7 {
		value, err := s.Get(key(i))
		if !isDamage(err) && (err != nil || !bytes.Equal(value, p.want[string(key(i))])) {
			t.Fatalf("%s: key %d has %q, %v", what, i, value, err)
		}
	}
}

func TestEveryFlippedBitAndTruncation(t *testing.T) {
	p := newSpecimen(t)
	var before, after runtime.MemStats
	for at := range p.intact {
		runtime.ReadMemStats(&before)
		p.check(t, fmt.Sprintf("cut at %d", at), p.intact[:at])
		for bit := range 8 {
			damaged := bytes.Clone(p.intact)
			damaged[at] ^= 1 << bit
			p.check(t, fmt.Sprintf("bit %d of byte %d", bit, at), damaged)
		}
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
			t.Fatalf("damage at byte %d had %d bytes allocated", at, allocated)
		}
	}
}

// FuzzDamage mends no checksum: behind them is the library's parser, which trusts what they vouch for.
func FuzzDamage(f *testing.F) {
	p := newSpecimen(f)
	f.Add(uint16(0), make([]byte, 512), uint16(0))
	f.Add(uint16(len(p.intact)-trailerBytes-footerBytes), bytes.Repeat([]byte{0xff}, 8), uint16(0))
	f.Add(uint16(len(p.intact)), []byte("more"), uint16(0))
	f.Add(uint16(0), []byte{}, uint16(trailerBytes))
	f.Fuzz(func(t *testing.T, at uint16, patch []byte, cut uint16) {
		from := int(at) % (len(p.intact) + 1)
		damaged := append(bytes.Clone(p.intact[:from]), patch...)
		damaged = append(damaged, p.intact[min(len(damaged), len(p.intact)):]...)
		damaged = damaged[:len(damaged)-int(cut)%(len(damaged)+1)]
		if !bytes.Equal(damaged, p.intact) {
			p.check(t, "patched", damaged)
		}
	})
}

func TestMissingOrMisnamedTableIsDamage(t *testing.T) {
	p := newSpecimen(t)
	s := open(t, p.fs, p.live)
	misnamed := Info{ID: 9, Bytes: p.live[1].Bytes}
	must(t, p.fs.Rename(p.live[1].ID.file(), misnamed.ID.file()))
	if err := s.Verify(t.Context(), func(int) {}); !isDamage(err) {
		t.Errorf("Verify returns %v", err)
	}
	handles := p.fs.OpenFiles()
	for _, info := range []Info{p.live[1], misnamed} {
		_, err := Open(p.fs, []Info{p.live[0], info})
		if damage, is := errors.AsType[*Damage](err); !is || damage.File != info.ID.file() {
			t.Errorf("Open of %v returns %v", info, err)
		}
	}
	wantFiles(t, p.fs, 2)
	if left := p.fs.OpenFiles() - handles; left != 0 {
		t.Errorf("%d files were left open", left)
	}
}

func TestMergeStopsAtDamage(t *testing.T) {
	p := newSpecimen(t)
	s := open(t, p.fs, p.live)
	p.put(t, p.intact[:2*minBlockBytes])
	if _, err := s.Merge(t.Context()); !isDamage(err) {
		t.Errorf("Merge returns %v", err)
	}
	wantFiles(t, p.fs, 2)
}

func TestFailedReadIsNotDamage(t *testing.T) {
	p := newSpecimen(t)
	s := open(t, p.fs, p.live)
	p.fs.Kill()
	_, getErr := s.Get(key(1))
	_, scanErr := collect(s, nil, nil)
	for _, err := range []error{getErr, scanErr, s.Verify(t.Context(), func(int) {})} {
		if isDamage(err) || !errors.Is(err, disktest.ErrStopped) {
			t.Errorf("got %v", err)
		}
	}
}

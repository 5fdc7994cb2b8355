package table

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/disk/disktest"
)

// model is the rows of a table or of a set. A nil value is a tombstone.
type model map[string][]byte

func (m model) rows() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for _, k := range slices.Sorted(maps.Keys(m)) {
			if !yield(Row{Key: []byte(k), Value: m[k]}) {
				return
			}
		}
	}
}

func (m model) live(from, to []byte) (rows []Row) {
	for row := range m.rows() {
		if row.Value != nil && bytes.Compare(row.Key, from) >= 0 && (to == nil || bytes.Compare(row.Key, to) < 0) {
			rows = append(rows, row)
		}
	}
	return rows
}

func key(i int) []byte { return binary.BigEndian.AppendUint32(make([]byte, 25), uint32(i)) }

// span has the keys in [from, to). An empty value makes them tombstones.
func span(from, to int, value string) model {
	m := model{}
	for i := from; i < to; i++ {
		m[string(key(i))] = nil
		if value != "" {
			m[string(key(i))] = fmt.Appendf(nil, "%s %020d", value, i)
		}
	}
	return m
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, fsys disk.FS, live []Info) *Set {
	t.Helper()
	s, err := Open(fsys, live)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func stored([]Info) error { return nil }

func add(t testing.TB, s *Set, tables ...model) {
	t.Helper()
	for _, m := range tables {
		d, err := s.Write(m.rows())
		must(t, err)
		must(t, s.Install(d, stored))
	}
}

func mergeOnce(t testing.TB, s *Set) {
	t.Helper()
	d, err := s.Merge(t.Context())
	must(t, err)
	if d == nil {
		t.Fatal("no merge is due")
	}
	must(t, s.Install(d, stored))
}

func collect(s *Set, from, to []byte) (rows []Row, _ error) {
	err := s.Scan(from, to, func(k, v []byte) bool {
		rows = append(rows, Row{Key: bytes.Clone(k), Value: bytes.Clone(v)})
		return true
	})
	return rows, err
}

func sameRows(a, b []Row) bool {
	return slices.EqualFunc(a, b, func(a, b Row) bool {
		return bytes.Equal(a.Key, b.Key) && bytes.Equal(a.Value, b.Value)
	})
}

func wantRange(t testing.TB, s *Set, want model, from, to []byte) {
	t.Helper()
	got, err := collect(s, from, to)
	must(t, err)
	if rows := want.live(from, to); !sameRows(got, rows) {
		t.Fatalf("the %d rows of [%x, %x) are not the %d expected", len(got), from, to, len(rows))
	}
}

func wantValue(t testing.TB, s *Set, k, want []byte) {
	t.Helper()
	got, err := s.Get(k)
	must(t, err)
	if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		t.Fatalf("key %x has %q, want %q", k, got, want)
	}
}

func wantFiles(t testing.TB, fsys disk.FS, want int) {
	t.Helper()
	names, err := fsys.List(folder)
	must(t, err)
	if len(names) != want {
		t.Fatalf("the folder has %v, want %d files", names, want)
	}
}

const modelKeys = 600

// machine runs random steps on a set, and knows what it should hold.
type machine struct {
	t        *testing.T
	rng      *rand.Rand
	fs       *disktest.FS
	set      *Set
	manifest []Info
	want     model
	merge    *Draft // written, and waiting while newer tables arrive
}

func TestAgainstAMapWithMergesAndCrashes(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := &machine{t: t, rng: rand.New(rand.NewPCG(seed, 0)), fs: disktest.New(), want: model{}}
				m.set = open(t, m.fs, nil)
				for range 300 {
					if err := m.step(); m.fs.Stopped() {
						m.restart()
					} else {
						must(t, err)
					}
					m.check()
				}
			})
		})
	}
}

func (m *machine) step() (err error) {
	switch n := m.rng.IntN(20); {
	case n == 0:
		m.fs.StopAfter(1 + m.rng.IntN(12))
	case n < 12:
		err = m.write()
	case m.merge == nil:
		m.merge, err = m.set.Merge(m.t.Context())
	default:
		err = m.install(m.merge, nil)
		m.merge = nil
	}
	return err
}

func (m *machine) write() error {
	rows := model{}
	for range m.rng.IntN([]int{4, 4, 20, 20, 150}[m.rng.IntN(5)]) {
		var value []byte
		if m.rng.IntN(4) > 0 {
			value = fmt.Appendf(nil, "%0*d", 20+m.rng.IntN(180), m.rng.Uint64())
		}
		rows[string(key(m.rng.IntN(modelKeys)))] = value
	}
	d, err := m.set.Write(rows.rows())
	if err != nil {
		return err
	}
	return m.install(d, rows)
}

// install sometimes fails to store the manifest, or stores it, reports a failure and loses power.
func (m *machine) install(d *Draft, rows model) error {
	failure := errors.New("the manifest failed")
	fate := m.rng.IntN(20)
	err := m.set.Install(d, func(live []Info) error {
		if fate != 0 {
			m.manifest = live
			maps.Copy(m.want, rows)
		}
		if fate <= 1 {
			return failure
		}
		return nil
	})
	d.Discard()
	if fate == 1 {
		m.restart()
	}
	if errors.Is(err, failure) {
		return nil
	}
	return err
}

func (m *machine) restart() {
	if m.rng.IntN(3) == 0 {
		m.fs = m.fs.Kill()
	} else {
		m.fs = m.fs.Crash(m.rng)
	}
	m.set, m.merge = open(m.t, m.fs, m.manifest), nil
	wantFiles(m.t, m.fs, len(m.manifest))
	must(m.t, m.set.Verify(m.t.Context(), func(int) {}))
	wantRange(m.t, m.set, m.want, nil, nil)
}

func (m *machine) check() {
	if got := m.set.Tables(); !slices.Equal(got, m.manifest) {
		m.t.Fatalf("the set has %v, and the manifest %v", got, m.manifest)
	}
	from := m.rng.IntN(modelKeys)
	wantRange(m.t, m.set, m.want, key(from), key(from+m.rng.IntN(100)))
	for range 10 {
		k := key(m.rng.IntN(modelKeys))
		wantValue(m.t, m.set, k, m.want[string(k)])
	}
}

func TestTombstonesLastUntilTheOldestTableIsMerged(t *testing.T) {
	s := open(t, disktest.New(), nil)
	add(t, s, span(0, 1000, "old"), span(7, 8, ""))
	for i := range maxTables {
		add(t, s, span(1000+i, 1001+i, "new"))
	}
	oldest := s.Tables()[0]
	mergeOnce(t, s)
	if got := s.Tables(); len(got) != 2 || got[0] != oldest {
		t.Fatalf("got %v, want all but the oldest table merged", got)
	}
	wantValue(t, s, key(7), nil)

	add(t, s, span(0, 600, ""))
	mergeOnce(t, s)
	if got := total(sizes(s.installed())); got.tombstones != 0 || got.rows != 400+maxTables {
		t.Fatalf("a merge of all tables left %+v", got)
	}
}

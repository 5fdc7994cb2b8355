package disk

import (
	"encoding/binary"
	"hash/fnv"
)

// A bbolt file begins with two meta pages, each of which names one version of the table. Transaction n syncs
// its data, and then overwrites page n%2. On opening, bbolt takes a page with a bad checksum for a torn write,
// and falls back to the other without a word. That is right only if the page's transaction was never confirmed.

// The layout of the start of a meta page, in the machine's byte order. The rest of the page is unused.
const (
	metaMagicAt    = 16 // the checksum covers what lies between here and itself
	metaPageSizeAt = 24
	metaRootAt     = 32 // from the magic up to here, all meta pages of a file agree
	metaTxAt       = 64
	metaChecksumAt = 72
	metaBytes      = 80
)

// meta is the start of a meta page.
type meta [metaBytes]byte

func (m meta) tx() uint64 { return binary.NativeEndian.Uint64(m[metaTxAt:]) }

func (m meta) pageSize() int64 { return int64(binary.NativeEndian.Uint32(m[metaPageSizeAt:])) }

// position is where a valid meta belongs in its file.
func (m meta) position() int64 { return int64(m.tx()%2) * m.pageSize() }

func (m meta) valid() bool {
	sum := fnv.New64a()
	_, _ = sum.Write(m[metaMagicAt:metaChecksumAt]) // never fails
	return sum.Sum64() == binary.NativeEndian.Uint64(m[metaChecksumAt:])
}

// unflipped returns the valid meta that differs from m in one bit, if there is one.
func (m meta) unflipped() (meta, bool) {
	for bit := 8 * metaMagicAt; bit < 8*metaBytes; bit++ {
		candidate := m
		candidate[bit/8] ^= 1 << (bit % 8)
		if candidate.valid() {
			return candidate, true
		}
	}
	return meta{}, false
}

// couldBeTornBeside reports whether m may be a mix of the metas before and after a valid one.
func (m meta) couldBeTornBeside(valid meta) bool {
	before := binary.NativeEndian.AppendUint64(nil, valid.tx()-1)
	after := binary.NativeEndian.AppendUint64(nil, valid.tx()+1)
	for i, b := range m[metaTxAt:metaChecksumAt] {
		if b != before[i] && b != after[i] {
			return false
		}
	}
	return string(m[metaMagicAt:metaRootAt]) == string(valid[metaMagicAt:metaRootAt])
}

// tableState is what a table's files say of its last transaction.
type tableState struct {
	current meta // the page that bbolt would use; not valid if neither is
	other   meta

	hasReceipt bool
	receipt    meta // not valid if a power cut has taken it
}

// verdict says whether a table may be opened.
type verdict struct {
	refusal string // empty if it may
	// lost is the meta page of a transaction that bbolt would take back, if that page is known. A transaction's data
	// is synced before its page is written, so putting the page back is safe whether or not it was confirmed.
	lost *meta
}

func (s tableState) judge() verdict {
	const damaged = "the page that names its last change is damaged"
	if !s.current.valid() {
		return verdict{refusal: "both of the pages that name its last changes are damaged"}
	}
	next := s.current.tx() + 1
	if s.receipt.valid() && s.receipt.tx() >= next {
		if s.receipt.tx() == next && !s.other.valid() {
			return verdict{refusal: damaged, lost: &s.receipt}
		}
		return verdict{
			refusal: "it is older than its last change, as after a lost write or a restore of this file alone",
		}
	}
	if s.other.valid() {
		return verdict{}
	}

	// Nothing proves that the bad page was confirmed, but a receipt may lag, and the first release kept none.
	original, oneBit := s.other.unflipped()
	switch {
	case oneBit && original.tx() != next:
		return verdict{} // the older page, which the next transaction overwrites
	case oneBit && s.hasReceipt:
		return verdict{lost: &original} // it may be a write that was torn in its last byte, which must need no operator
	case oneBit:
		return verdict{refusal: damaged, lost: &original}
	case s.hasReceipt || s.other.couldBeTornBeside(s.current):
		return verdict{}
	default:
		return verdict{refusal: "one of the two pages that name its last changes is damaged, and it may be the newer"}
	}
}

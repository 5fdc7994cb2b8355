package metadata

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/kafka"
)

const (
	kindSetGrowths   recordKind = 24
	kindUpdateGrowth recordKind = 25
)

func (SetGrowths) kind() recordKind   { return kindSetGrowths }
func (UpdateGrowth) kind() recordKind { return kindUpdateGrowth }

func (r SetGrowths) appendBody(dst []byte) []byte {
	return appendEach(kbin.AppendUuid(dst, r.Topic), r.Growths, func(dst []byte, g Growth) []byte {
		dst = appendInstant(appendIndex(dst, g.Index), g.At)
		dst = kbin.AppendVarint(kbin.AppendVarint(dst, int32(g.From)), int32(g.To))
		dst = appendEach(kbin.AppendBool(dst, g.Ordered), g.Barriers, appendBarrier)
		return appendGrowthState(appendEach(dst, g.Lapsed, kbin.AppendBool), g.GrowthState)
	})
}

func (d *decoder) setGrowths() SetGrowths {
	return SetGrowths{d.Uuid(), list(d, func() Growth {
		return Growth{
			d.index(), d.instant(), int(d.Varint()), int(d.Varint()), d.Bool(), list(d, d.barrier), list(d, d.Bool),
			d.growthState(),
		}
	})}
}

func (r UpdateGrowth) appendBody(dst []byte) []byte {
	dst = appendIndex(kbin.AppendUuid(dst, r.Topic), r.Growth)
	dst = kbin.AppendBool(appendGrowthState(dst, r.State), r.Reopens)
	dst = appendEach(dst, r.Barriers, func(dst []byte, c BarrierChange) []byte {
		return appendBarrier(appendNumber(dst, c.Parent), c.Barrier)
	})
	return appendEach(dst, r.Lapsed, appendNumber)
}

func (d *decoder) updateGrowth() UpdateGrowth {
	change := func() BarrierChange { return BarrierChange{d.number(), d.barrier()} }
	return UpdateGrowth{d.Uuid(), d.index(), d.growthState(), d.Bool(), list(d, change), list(d, d.number)}
}

func appendGrowthState(dst []byte, s GrowthState) []byte {
	dst = appendInstant(appendIndex(appendInstant(dst, s.SealedAt), s.Reopened), s.CapUntil)
	return kbin.AppendVarlong(kbin.AppendVarlong(dst, int64(s.Reopens)), int64(s.Breaches))
}

func (d *decoder) growthState() GrowthState {
	return GrowthState{d.instant(), d.index(), d.instant(), int(d.Varlong()), int(d.Varlong())}
}

func appendBarrier(dst []byte, f Barrier) []byte {
	return kbin.AppendVarlong(kbin.AppendBool(dst, f.Sealed), int64(f.Pass))
}

func (d *decoder) barrier() Barrier { return Barrier{d.Bool(), kafka.Offset(d.Varlong())} }

func appendNumber(dst []byte, p kafka.Partition) []byte { return kbin.AppendVarint(dst, int32(p)) }
func (d *decoder) number() kafka.Partition              { return kafka.Partition(d.Varint()) }

// appendInstant writes milliseconds since 1970, and 0 for the zero time.
func appendInstant(dst []byte, t time.Time) []byte {
	if t.IsZero() {
		return kbin.AppendVarlong(dst, 0)
	}
	return kbin.AppendVarlong(dst, t.UnixMilli())
}

func (d *decoder) instant() time.Time {
	if ms := d.Varlong(); ms != 0 {
		return time.UnixMilli(ms)
	}
	return time.Time{}
}

func appendEach[T any](dst []byte, items []T, item func([]byte, T) []byte) []byte {
	dst = kbin.AppendCompactArrayLen(dst, len(items))
	for _, each := range items {
		dst = item(dst, each)
	}
	return dst
}

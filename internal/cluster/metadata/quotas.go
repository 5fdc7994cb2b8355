package metadata

import (
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/server/quota"
)

const kindSetQuota recordKind = 32

// SetQuota replaces all of an entity's rates. With none it removes the entity.
type SetQuota struct {
	Entity quota.Entity
	Rates  quota.Rates
}

// Quotas returns the limits on clients' byte rates.
func (m *Image) Quotas() quota.Table { return m.quotas }

func (SetQuota) kind() recordKind { return kindSetQuota }

func (r SetQuota) applyTo(b *builder) error {
	b.quotas = b.quotas.With(r.Entity, r.Rates)
	return nil
}

func (r SetQuota) appendBody(dst []byte) []byte {
	for _, part := range [...]quota.Part{r.Entity.User, r.Entity.Client} {
		dst = appendText(append(dst, byte(part.Scope)), part.Name)
	}
	return kbin.AppendVarlong(kbin.AppendVarlong(dst, r.Rates[quota.Produce]), r.Rates[quota.Fetch])
}

// appendQuotas writes the records that rebuild the quotas.
func (m *Image) appendQuotas(dst []byte) []byte {
	for entity, rates := range m.quotas.All() {
		dst = appendRecord(dst, SetQuota{entity, rates})
	}
	return dst
}

func (d *decoder) setQuota() SetQuota {
	return SetQuota{
		quota.Entity{User: d.quotaPart(), Client: d.quotaPart()},
		quota.Rates{quota.Produce: d.Varlong(), quota.Fetch: d.Varlong()},
	}
}

func (d *decoder) quotaPart() quota.Part {
	return quota.Part{Scope: quota.Scope(d.Int8()), Name: d.CompactString()}
}

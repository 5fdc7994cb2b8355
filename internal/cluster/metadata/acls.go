package metadata

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/server/auth"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

const (
	kindAddACL    recordKind = 30
	kindRemoveACL recordKind = 31
)

// AddACL adds an ACL, unless it is there.
type AddACL struct{ ACL acl.ACL }

// RemoveACL removes an ACL, if it is there.
type RemoveACL struct{ ACL acl.ACL }

// ACLs returns the same pointer in successive images until an ACL changes.
func (m *Image) ACLs() *acl.Set { return m.acls }

func (AddACL) kind() recordKind    { return kindAddACL }
func (RemoveACL) kind() recordKind { return kindRemoveACL }

func (r AddACL) applyTo(b *builder) error {
	if err := r.ACL.Check(); err != nil {
		return err
	}
	b.acls = b.acls.With(r.ACL)
	return nil
}

func (r RemoveACL) applyTo(b *builder) error {
	b.acls = b.acls.Without(r.ACL)
	return nil
}

func (r AddACL) appendBody(dst []byte) []byte    { return appendACL(dst, r.ACL) }
func (r RemoveACL) appendBody(dst []byte) []byte { return appendACL(dst, r.ACL) }

func appendACL(dst []byte, a acl.ACL) []byte {
	dst = append(appendText(append(dst, byte(a.Type)), a.Name), byte(a.Kind))
	return append(appendText(appendText(dst, string(a.Principal)), a.Host), byte(a.Operation), byte(a.Permission))
}

func (d *decoder) acl() (a acl.ACL) {
	a.Type = kmsg.ACLResourceType(d.Int8())
	a.Name = d.CompactString()
	a.Kind = kmsg.ACLResourcePatternType(d.Int8())
	a.Principal = auth.Principal(d.CompactString())
	a.Host = d.CompactString()
	a.Operation = acl.Operation(d.Int8())
	a.Permission = kmsg.ACLPermissionType(d.Int8())
	return a
}

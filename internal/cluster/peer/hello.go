package peer

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	kindHello     envelope.Kind    = 'P'
	helloVersion  envelope.Version = 0
	maxHelloBytes                  = 4096
	oldestLevel   metadata.Level   = 1 // that this release can share a cluster with
)

var errNotAPeer = errors.New("the other side does not speak Partita's cluster protocol; " +
	"check that the address is a cluster port, not a Kafka or HTTP one")

// Identity is what a node says about itself in a handshake.
type Identity struct {
	Cluster     kafka.UUID // zero until it has founded or joined one
	Generation  uint64     // rises when the cluster is recovered from one survivor
	Node        kafka.NodeID
	RaftID      uint64
	Run         uint64 // random for each start, which tells a copied data directory from its original
	Level       metadata.Level
	oldestLevel metadata.Level
	Address     string
	Directory   kafka.UUID // the id of its data directory; zero if its release does not say
}

// hello is the first message in each direction. Every release must be able to
// read it, so later ones may only add fields at its end.
type hello struct {
	service Service
	to      kafka.NodeID // kafka.NoNode for whoever answers
	reason  Reason       // in the answer
	from    Identity
}

func (h hello) encode() []byte {
	body := kbin.AppendInt32([]byte{byte(h.service), byte(h.reason)}, int32(h.to))
	body = kbin.AppendUuid(body, h.from.Cluster)
	body = kbin.AppendInt64(body, int64(h.from.Generation))
	body = kbin.AppendInt32(body, int32(h.from.Node))
	body = kbin.AppendInt64(body, int64(h.from.RaftID))
	body = kbin.AppendInt64(body, int64(h.from.Run))
	body = kbin.AppendUint16(body, uint16(h.from.Level))
	body = kbin.AppendUint16(body, uint16(h.from.oldestLevel))
	body = kbin.AppendCompactString(body, h.from.Address)
	return envelope.Seal(kindHello, helloVersion, kbin.AppendUuid(body, h.from.Directory))
}

func decodeHello(sealed []byte) (hello, error) {
	body, err := envelope.OpenAs(kindHello, helloVersion, sealed)
	r := kbin.Reader{Src: body}
	h := hello{service: Service(r.Int8()), reason: Reason(r.Int8()), to: kafka.NodeID(r.Int32())}
	h.from = Identity{
		Cluster: r.Uuid(), Generation: uint64(r.Int64()), Node: kafka.NodeID(r.Int32()), RaftID: uint64(r.Int64()),
		Run:   uint64(r.Int64()),
		Level: metadata.Level(r.Uint16()), oldestLevel: metadata.Level(r.Uint16()), Address: r.CompactString(),
	}
	if len(r.Src) >= len(h.from.Directory) {
		h.from.Directory = r.Uuid()
	}
	if err != nil || !r.Ok() || h.from.Node < 0 {
		return hello{}, errNotAPeer
	}
	return h, nil
}

// Reason says why a node refused a connection. The numbers are part of the protocol.
type Reason uint8

// The reasons.
const (
	accepted Reason = iota
	NotReady
	WrongNode
	UnknownService
	LevelsApart
	OtherCluster
	Superseded // the cluster was recovered without the dialer
	Removed
	Replaced
	tlsDiffers // in the clear, from a node that does not say who it is
)

// Refusal is the error of a dial that reached a node, which turned it down.
type Refusal struct {
	Reason Reason
	By, Of Identity
}

// Expels reports whether the refused Raft id will never be a member again.
func (r *Refusal) Expels() bool {
	return r.Reason == Superseded || r.Reason == Removed || r.Reason == Replaced
}

func (r *Refusal) Error() string {
	by := fmt.Sprintf("node %d at %q", r.By.Node, r.By.Address)
	switch r.Reason {
	case NotReady:
		return by + " is not ready"
	case WrongNode:
		return by + " answered in place of the node that was dialled"
	case UnknownService:
		return by + " runs an older release, which lacks this service"
	case LevelsApart:
		return fmt.Sprintf("%s is at level %d and this node at level %d, too far apart to share a cluster; "+
			"upgrade one release at a time", by, r.By.Level, r.Of.Level)
	case OtherCluster:
		return fmt.Sprintf("%s belongs to cluster %s, but this node's data directory to cluster %s",
			by, r.By.Cluster, r.Of.Cluster)
	case Superseded:
		return "the cluster was recovered without this node, says " + by
	case Removed:
		return "this node was removed from the cluster, says " + by
	case Replaced:
		return fmt.Sprintf("another data directory has taken over node id %d, says %s", r.Of.Node, by)
	default:
		return fmt.Sprintf("%s refused the connection for a reason (%d) that only its release knows; see its log",
			by, r.Reason)
	}
}

package api

import (
	"net"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/kafka/ext"
	"github.com/partita-log/partita/internal/server/network"
)

func TestTheConsoleCanOnlyRead(t *testing.T) {
	s := &Server{routes: map[kmsg.Key]*route{}}
	s.Settings = func() *config.Broker { return &config.Broker{} }
	s.Listeners = map[string]Listener{"SASL": {SASL: &config.SASL{}}}
	for _, r := range routingTable() {
		s.routes[r.key] = &r
	}
	session, err := s.Connect(network.Peer{Addr: &net.TCPAddr{}, Listener: "SASL", Vouched: "User:admin"})
	if err != nil {
		t.Fatal(err)
	}
	for key, allowed := range map[kmsg.Key]bool{
		kmsg.Metadata: true, kmsg.Fetch: true, ext.DescribeHolds: true,
		kmsg.Produce: false, kmsg.CreateTopics: false, kmsg.JoinGroup: false, kmsg.OffsetCommit: false,
		kmsg.SASLHandshake: false, ext.ReleaseHolds: false, ext.RepairTopic: false,
	} {
		if _, err := session.Admit(key.Int16()); (err == nil) != allowed {
			t.Errorf("key %d: %v", key, err)
		}
	}
}

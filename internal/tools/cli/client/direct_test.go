package client

import (
	"crypto/x509/pkix"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
)

// unlisted has a key that no broker serves.
type unlisted struct{ kmsg.MetadataRequest }

func (*unlisted) Key() int16 { return 32000 }

func TestOwnRequestsUseTheSameLogin(t *testing.T) {
	ca := certtest.NewAuthority(t)
	broker, err := partita.Start(t.Context(), partita.Config{
		DataDir: t.TempDir(), Listen: "SASL_SSL://127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Settings: map[string]string{
			"ssl.keystore.location": ca.Issue(t, pkix.Name{CommonName: "broker"}).StoreFile, "sasl.bootstrap.user": "u",
			"sasl.bootstrap.password": "p",
			"node.id":                 "7", "http.listener": "off", "log.journal.bytes": "1048576",
			"log.reserve.bytes": "0",
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = broker.Stop() }) // stopping is tested elsewhere
	security := Security{TLS: true, Authorities: Store{Value: Secret(ca.CertPEM)}, SASL: true, User: "u", Password: "p"}
	conn, err := Connect(t.Context(), Settings{
		Brokers: []string{broker.Addr()}, Timeout: time.Minute, Security: security,
	})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	if is, err := conn.IsPartita(t.Context()); !is || err != nil {
		t.Errorf("IsPartita gave %t, %v", is, err)
	}
	if has, err := conn.hasSetting(t.Context(), 7, "other.version"); has || err != nil {
		t.Errorf("a setting that does not exist gave %t, %v", has, err)
	}
	if reply, err := conn.RequestOwn(t.Context(), 7, kmsg.NewPtrMetadataRequest()); err != nil ||
		reply.(*kmsg.MetadataResponse).ControllerID != 7 {
		t.Errorf("got %+v, %v", reply, err)
	}
	if _, err := conn.RequestOwn(t.Context(), 7, &unlisted{}); !isHangUp(err) {
		t.Errorf("an unlisted key gave %v, but only the broker may refuse it", err)
	}
	if _, err := conn.RequestOwn(t.Context(), 8, &unlisted{}); err == nil ||
		!strings.Contains(err.Error(), "node 8 is not running") {
		t.Errorf("an unknown node gave %v", err)
	}
}

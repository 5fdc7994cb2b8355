package config

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestListeners(t *testing.T) {
	hostname, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for settings, want := range map[string][2]string{
		"listeners=PLAINTEXT://:0":              {":0", ""},
		"listeners=plaintext://[::1]:9092,":     {"[::1]:9092", ""},
		"listeners=PLAINTEXT://0.0.0.0:9092":    {"0.0.0.0:9092", ""},
		"advertised.listeners=PLAINTEXT://a:1":  {"127.0.0.1:9092", "a:1"},
		"advertised.listeners=PLAINTEXT://:900": {"127.0.0.1:9092", net.JoinHostPort(hostname, "900")},

		"listeners=IN://a:1 listener.security.protocol.map=in:PLAINTEXT": {
			"a:1", "",
		},
		"listeners=C://:2,PLAINTEXT://a:1 controller.listener.names=c listener.security.protocol.map=C:SSL": {
			"a:1", "",
		},
		"listeners=C://:2,PLAINTEXT://a:1 control.plane.listener.name=C advertised.listeners=C://b:2": {
			"a:1", "",
		},
	} {
		b := brokerWith(t, strings.Fields(settings)...)
		testutil.DeepEqual(t, [2]string{b.Listeners[0].Listen, b.Listeners[0].Advertise}, want)
	}
}

func TestListenFlagBesideAFile(t *testing.T) {
	b := mustLoad(t, Sources{
		File: fileWith(t,
			"listeners=IN://:1,CONTROLLER://:2\nadvertised.listeners=IN://public:1,CONTROLLER://public:2\n"+
				"controller.listener.names=CONTROLLER\n"+
				"listener.security.protocol.map=IN:PLAINTEXT,CONTROLLER:PLAINTEXT\n"),
		Flags: []Assignment{{"listeners", "PLAINTEXT://localhost:3", "--listen"}},
	}).Resolve(nil, nil)
	testutil.DeepEqual(t, [2]string{b.Listeners[0].Listen, b.Listeners[0].Advertise}, [2]string{
		"localhost:3", "public:1",
	})
}

func TestRefusedListeners(t *testing.T) {
	for settings, want := range map[string]string{
		"listeners=localhost:9092":                        "it must be NAME://HOST:PORT",
		"listeners=PLAINTEXT://localhost":                 "must be HOST:PORT",
		"listeners=PLAINTEXT://::1:9092":                  "IPv6 host in brackets",
		"listeners=PLAINTEXT://a:65536":                   "its port must be",
		"listeners=PLAINTEXT://a/b:1":                     "its host must be",
		"listeners=":                                      "no listener for clients",
		"listeners=C://:1 controller.listener.names=C":    "no listener for clients",
		"listeners=IN://:1":                               "add IN:PLAINTEXT to listener.security.protocol.map",
		"listeners=PLAINTEXT://:1,SSL://:2":               "the listener SSL uses TLS, but has no certificate",
		"listener.security.protocol.map=IN":               "it must be NAME:PROTOCOL",
		"advertised.listeners=SASL_SSL://a:1":             "the listener SASL_SSL, which listeners lacks",
		"advertised.listeners=PLAINTEXT://0.0.0.0:9092":   "no client can connect",
		"advertised.listeners=PLAINTEXT://[::]:9092":      "no client can connect",
		"advertised.listeners=PLAINTEXT://[::ffff:0:0]:1": "no client can connect",
		"advertised.listeners=PLAINTEXT://a:0":            "no client can connect",
		"listeners=PLAINTEXT://:1,plaintext://:2":         "two listeners named PLAINTEXT",
	} {
		_, err := Load(Sources{Flags: flags(strings.Fields(settings)...)})
		wantError(t, err, "--set: ", want)
	}
}

package config

import (
	"crypto/tls"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
)

func TestEachListenerHasItsOwnSecurity(t *testing.T) {
	static := mustLoad(t, Sources{
		File: fileWith(t, `listeners=IN://:1,OUT_2://:2,SSL://:3
advertised.listeners=out_2://public:443
listener.security.protocol.map=IN:PLAINTEXT,OUT_2:SASL_SSL
ssl.keystore.location=node.crt
ssl.key.location=node.key
ssl.truststore.location=ca.pem
ssl.client.auth=required
listener.name.SSL.ssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_DHE_RSA_WITH_AES_256_GCM_SHA384
listener.name.out_2.ssl.keystore.location=displaced.pem
listener.name.out_2.sasl.enabled.mechanisms=plain, SCRAM-SHA-512
listener.name.out_2.plain.connections.max.reauth.ms=1000
listener.name.absent.ssl.client.auth=none
connections.max.reauth.ms=2000
`),
		Environ: []string{"PARTITA_LISTENER_NAME_OUT_2_SSL_KEYSTORE_LOCATION=public.pem"},
	})
	rules := Assignment{Name: subjectRulesName, Value: "DEFAULT"}
	trusted := PEM{Setting: trustStoreName, Path: "ca.pem"}
	testutil.DeepEqual(t, static.Ignored(), []string{"listener.name.absent.ssl.client.auth"})
	testutil.DeepEqual(t, static.Resolve(nil, nil).Listeners, []Listener{
		{Name: "IN", Listen: ":1"},
		{
			Name: "OUT_2", Listen: ":2", Advertise: "public:443",
			SASL: &SASL{
				Mechanisms: []string{"PLAIN", "SCRAM-SHA-512"},
				Lifetimes:  map[string]time.Duration{"PLAIN": time.Second, "SCRAM-SHA-512": 2 * time.Second},
			},
			TLS: &TLS{
				Chain: PEM{Setting: "listener.name.out_2.ssl.keystore.location", Path: "public.pem"}, Trusted: trusted,
				ClientAuthPassedOver: true, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13,
				SubjectRules: rules,
			},
		},
		{Name: "SSL", Listen: ":3", TLS: &TLS{
			Chain: PEM{Setting: keyStoreName, Path: "node.crt"}, Key: PEM{Setting: keyFileName, Path: "node.key"},
			Trusted:    trusted,
			ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
			CipherSuites: []uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256}, SubjectRules: rules,
		}},
	})
}

func TestBareAddressKeepsAListenerSecure(t *testing.T) {
	file := fileWith(t, "listeners=SASL_PLAINTEXT://:1\n")
	b := mustLoad(t, Sources{
		File: file, Flags: []Assignment{ListenerShorthand(advertisedName, "public:2", "--advertise")},
	}).Resolve(nil, nil)
	testutil.DeepEqual(t, []any{b.Listeners[0].Advertise, b.Listeners[0].SASL != nil}, []any{"public:2", true})
	_, err := Load(Sources{File: file, Flags: []Assignment{ListenerShorthand(listenersName, ":2", "--listen")}})
	wantError(t, err, "--listen: ", "put SASL_PLAINTEXT:// before it")
	mustLoad(t, Sources{
		File: file, Flags: []Assignment{ListenerShorthand(listenersName, "PLAINTEXT://:2", "--listen")},
	})
}

func TestRefusedSecurity(t *testing.T) {
	for settings, want := range map[string]string{
		"sasl.enabled.mechanisms=PLAIN,GSSAPI": "GSSAPI (Kerberos), " +
			"which Partita does not serve",
		"listener.name.sasl_ssl.sasl.enabled.mechanisms=OAUTHBEARER":        "OAUTHBEARER (OAuth)",
		"sasl.enabled.mechanisms=AWS_MSK_IAM":                               "(AWS IAM)",
		"sasl.enabled.mechanisms=":                                          "nobody could log in",
		"listener.name.sasl_ssl.ssl.client.auth=required":                   "no authority vouches for clients",
		"listener.name.sasl_ssl.ssl.client.auth=yes":                        "one of none, requested, required",
		"ssl.enabled.protocols=TLSv1.1":                                     "must have TLSv1.2 or TLSv1.3",
		"ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA":                        "no suite that is served",
		"ssl.keystore.certificate.chain=hunter2":                            "are both set",
		"ssl.keystore.key=-----BEGINhunter2":                                "with a backslash after each line",
		"ssl.keystore.key=hunter2\ufffd":                                    "is not UTF-8",
		"principal.builder.class=com.example.Builder":                       "names a plug-in",
		"listener.name.sasl_ssl.plain.sasl.server.callback.handler.class=x": "names a plug-in",
		"sasl.bootstrap.user=a sasl.bootstrap.password=hunter2":             "would show in the list of processes",
		"sasl.bootstrap.password.file=f":                                    "set sasl.bootstrap.user",
	} {
		_, err := Load(Sources{
			Flags: flags(strings.Fields("listeners=SASL_SSL://:1 ssl.keystore.location=f " + settings)...),
		})
		wantError(t, err, "--set: ", want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows a secret", err)
		}
	}
}

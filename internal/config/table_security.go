package config

import (
	"strings"
	"time"
)

const (
	keyStoreName     = "ssl.keystore.location"
	keyFileName      = "ssl.key.location"
	trustStoreName   = "ssl.truststore.location"
	chainTextName    = "ssl.keystore.certificate.chain"
	keyTextName      = "ssl.keystore.key"
	trustTextName    = "ssl.truststore.certificates"
	clientAuthName   = "ssl.client.auth"
	subjectRulesName = "ssl.principal.mapping.rules"
	tlsVersionsName  = "ssl.enabled.protocols"
	cipherSuitesName = "ssl.cipher.suites"
	mechanismsName   = "sasl.enabled.mechanisms"
	reauthName       = "connections.max.reauth.ms"
	plainUsersName   = "plain.sasl.jaas.config" // only after a listener's prefix

	bootstrapUserName     = "sasl.bootstrap.user"
	bootstrapPasswordName = "sasl.bootstrap.password"
	bootstrapFileName     = "sasl.bootstrap.password.file"

	listenerPrefix = "listener.name."
)

// wholePEM stops a file in which a key's lines would be taken for names of settings, and be quoted in the error.
var wholePEM = rule{"PEM text, with a backslash after each line but the last in a file", func(v string) bool {
	return strings.Count(v, "-----BEGIN") == strings.Count(v, "-----END")
}}

// listenerRows returns the settings that a listener may have a value of its own for, as listener.name.NAME.SETTING.
func listenerRows() []*setting {
	return []*setting{
		{
			name: keyStoreName, kind: text,
			doc: "The PEM file with the node's certificate, then its issuers', " +
				"and its key unless that has a file of its own.",
		},
		{name: keyFileName, kind: text, doc: "The PEM file with the node's private key, unencrypted."},
		{
			name: trustStoreName, kind: text,
			doc: "The PEM file with the authorities that vouch for clients' certificates.",
		},
		{
			name: chainTextName, kind: password, rule: wholePEM,
			doc: "The certificates themselves, in place of " + keyStoreName + ".",
		},
		{name: keyTextName, kind: password, rule: wholePEM, doc: "The key itself, in place of " + keyFileName + "."},
		{
			name: trustTextName, kind: password, rule: wholePEM,
			doc: "The authorities themselves, in place of " + trustStoreName + ".",
		},
		{
			name: clientAuthName, kind: text, def: new("none"),
			rule: rule{
				"one of none, requested, required",
				func(v string) bool { _, ok := clientAuths[strings.ToLower(v)]; return ok },
			},
			doc: "Whether clients show a certificate. For a SASL_SSL listener it counts only with that " +
				"listener's prefix.",
		},
		{
			name: subjectRulesName, kind: text, def: new("DEFAULT"),
			doc: "How a certificate's subject becomes a user's name, " +
				"as a list of RULE:PATTERN/REPLACEMENT/ and DEFAULT.",
		},
		{
			name: tlsVersionsName, kind: list, def: new("TLSv1.2,TLSv1.3"),
			doc: "The versions of TLS. Older ones than these are never served.",
		},
		{
			name: cipherSuitesName, kind: list, def: new(""),
			doc: "The cipher suites, by their IANA names; empty is Go's choice. " +
				"Naming one of TLS 1.3 allows all three.",
		},
		{
			name: mechanismsName, kind: list, def: new(strings.Join(servedMechanisms, ",")),
			doc: "The ways to log in on a SASL listener.",
		},
		{
			name: reauthName, kind: long, def: whole(0),
			doc: "How long a login lasts before the client must repeat it; 0 is as long as the connection.",
		},
	}
}

func securityRows() []*setting {
	return append(listenerRows(), []*setting{
		{
			name: "connections.max.login.ms", kind: long, def: whole(30_000), rule: atLeast(1),
			doc:       "How long a new connection has for its TLS handshake and its login.",
			setBroker: func(b *Broker, v value) { b.Security.LoginTimeout = v.duration(time.Millisecond) },
		},
		{
			name: "connection.failed.authentication.delay.ms", kind: integer, def: whole(100), rule: atLeast(0),
			doc:       "How long a client waits to hear that its login has failed.",
			setBroker: func(b *Broker, v value) { b.Security.FailedLoginDelay = v.duration(time.Millisecond) },
		},
		{
			name: bootstrapUserName, kind: text,
			doc:       "A user to create at start-up, once in the cluster's life.",
			setBroker: func(b *Broker, v value) { b.Security.BootstrapUser = v.text },
		},
		{
			name: bootstrapFileName, kind: text,
			doc:       "The file whose only line is that user's password.",
			setBroker: func(b *Broker, v value) { b.Security.BootstrapPasswordFile = v.text },
		},
		{
			name: bootstrapPasswordName, kind: password,
			doc:       "The password itself, in place of that file. It cannot be given with --set.",
			setBroker: func(b *Broker, v value) { b.Security.BootstrapPassword = v.text },
		},
	}...)
}

package differential

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

const saslListener = "SASL_PLAINTEXT"

var sharedSecurity = broker.Security{
	Protocols: []string{saslListener}, Users: map[string]string{"alice": "alice-secret", "bob": "bob-secret"},
}

var loginScenarios = []scenario{
	{name: "handshakes", apis: about(kmsg.SASLHandshake), run: handshakes},
	{name: "logins", apis: about(kmsg.SASLAuthenticate), run: logins},
	{name: "logging in again", run: loggingInAgain},
	{name: "users", apis: about(kmsg.AlterUserSCRAMCredentials, kmsg.DescribeUserSCRAMCredentials), run: users},
}

func handshake(mechanism string) *kmsg.SASLHandshakeRequest {
	return &kmsg.SASLHandshakeRequest{Mechanism: mechanism}
}

func mechanisms(user, password string) []sasl.Mechanism {
	salted := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{
		plain.Auth{User: user, Pass: password}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism(),
	}
}

// logIn adds the handshake and the last reply to the transcript. How soon an unknown user is refused is not compared.
func (c *conn) logIn(label string, mechanism sasl.Mechanism) {
	c.do(label+": handshake", handshake(mechanism.Name()))
	client, message, err := mechanism.Authenticate(c.s.t.Context(), "")
	testutil.Must(c.s.t, err)
	for done := false; !done; {
		resp := c.do(label, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}).(*kmsg.SASLAuthenticateResponse)
		if resp.ErrorCode != 0 {
			c.s.transcript[len(c.s.transcript)-1].reply.add(".text", leaf(*resp.ErrorMessage)) // clients show it
			return
		}
		done, message, err = client.Challenge(resp.SASLAuthBytes)
		if !done {
			c.s.transcript = c.s.transcript[:len(c.s.transcript)-1]
		}
		testutil.Must(c.s.t, err)
	}
}

func handshakes(s *session) {
	s.do("on an open listener", handshake("PLAIN"))
	s.do("a message on an open listener", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("x")})
	s.do("the open listener afterwards", metadata("not/a/topic"))
	for _, name := range []string{"GSSAPI", "OAUTHBEARER", "AWS_MSK_IAM", "plain", ""} {
		c := s.dialSASL()
		c.do("mechanism "+name, handshake(name))
		c.do("after mechanism "+name, handshake("PLAIN"))
	}
	s.dialSASL().do("before a handshake", metadata("not/a/topic"))
	s.dialSASL().do("a message before a handshake", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("x")})

	c := s.dialSASL()
	c.do("versions first", apiVersions("raw"))
	c.do("handshake", handshake("PLAIN"))
	if s.since(kmsg.SASLHandshake, 1) {
		c.do("a request in place of the login", metadata("not/a/topic"))
	}
}

func logins(s *session) {
	for _, mechanism := range mechanisms("alice", "alice-secret") {
		c := s.dialSASL()
		c.logIn(mechanism.Name(), mechanism)
		c.do("the listener's own address", metadata("not/a/topic"))
		c.do("its coordinator", findCoordinator(groupKey, "any"))
		c.do("its cluster", &kmsg.DescribeClusterRequest{EndpointType: 1})
		c.do("a message after the login", &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("x")})
		c.do("versions after the login", apiVersions("raw"))
	}
	for _, mechanism := range slices.Concat(mechanisms("alice", "wrong"), mechanisms("nobody", "alice-secret")) {
		c := s.dialSASL()
		c.logIn("refused by "+mechanism.Name(), mechanism)
		c.do("after a refusal", metadata("not/a/topic"))
	}
	for _, message := range []string{
		"", "alice", "\x00alice\x00", "bob\x00alice\x00alice-secret", "alice\x00alice\x00alice-secret", "n,,n=alice",
		"n,a=bob,n=alice,r=nonce",
	} {
		for _, name := range []string{"PLAIN", "SCRAM-SHA-256"} {
			c := s.dialSASL()
			c.quietly(handshake(name))
			c.do(name+" with "+message, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)})
		}
	}
}

func loggingInAgain(s *session) {
	for _, user := range []string{"alice", "bob"} {
		c := s.dialSASL()
		c.logIn("first", mechanisms("alice", "alice-secret")[1])
		c.do("between", metadata("not/a/topic"))
		c.logIn("again as "+user, mechanisms(user, user+"-secret")[1])
		c.do("after "+user, metadata("not/a/topic"))
	}
}

type (
	upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	deletion  = kmsg.AlterUserSCRAMCredentialsRequestDeletion
)

func users(s *session) {
	upsert := func(name string, mechanism int8, iterations int32) upsertion {
		return upsertion{
			Name: name, Mechanism: mechanism, Iterations: iterations, Salt: []byte("salt"),
			SaltedPassword: bytes.Repeat([]byte{1}, 32*max(int(mechanism), 1)),
		}
	}
	alter := func(label string, deletions []deletion, upsertions ...upsertion) {
		s.do(label, &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: deletions, Upsertions: upsertions})
		s.settle()
	}
	describe := func(label string, names ...string) {
		req := &kmsg.DescribeUserSCRAMCredentialsRequest{}
		for _, name := range names {
			req.Users = append(req.Users, kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: name})
		}
		s.do(label, req)
	}
	a := s.name("a")
	b := s.name("b")
	c := s.name("c")
	alter("nothing", nil)
	alter("good and bad", nil, upsert(a, 1, 4096), upsert(b, 2, 16384), upsert(c, 3, 4096),
		upsert(s.name("few"), 1, 4095), upsert(s.name("many"), 1, 16385), upsert(s.name("none"), 0, 4096))
	alter("a second mechanism, and a replacement", nil, upsert(a, 2, 5000), upsert(b, 2, 8192))
	describe("everyone")
	describe("some", a, c, b, b)
	describe("no name", "")
	alter("setting no name", nil, upsert("", 1, 4096))
	alter("deleting no name", []deletion{{Mechanism: 1}})
	alter("twice", []deletion{{Name: a, Mechanism: 1}}, upsert(a, 1, 4096), upsert(c, 1, 4096), upsert(c, 1, 4096))
	alter("deletions", []deletion{{Name: a, Mechanism: 1}, {Name: b, Mechanism: 1}, {Name: c, Mechanism: 1}})
	alter("the last credential", []deletion{{Name: b, Mechanism: 2}})
	describe("what is left", a, b, c)
	alter("both mechanisms at once", nil, upsert(c, 1, 4096), upsert(c, 2, 4096))
}

package node_test

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/cluster/peer/peertest"
	"github.com/partita-log/partita/internal/node"
)

const adminPassword = "correct, horse=é"

// journal is a log that a test can read while the node writes it.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) has(text string) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Contains(j.text.String(), text)
}

func (j *journal) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	testutil.Get(0, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// guarded is a simulated node with an open listener on port 9092, and one that asks for a login on 9094.
func guarded(t *testing.T, network *peertest.Network, id int, settings ...string) *simulated {
	return simulate(t, network, id, append([]string{
		fmt.Sprintf("listeners=PLAINTEXT://n%d:9092,SASL_PLAINTEXT://n%[1]d:9094", id),
		"sasl.bootstrap.user=admin", "sasl.bootstrap.password.file=" + fileWith(t, "\ufeff"+adminPassword+"\r\n"),
	}, settings...)...)
}

func withGuardedNode(t *testing.T, test func(t *testing.T, s *simulated, log *journal), settings ...string) {
	synctest.Test(t, func(t *testing.T) {
		s, log := guarded(t, peertest.New(), 1, settings...), &journal{}
		s.options.Logger = log.logger()
		startAll(t, s)
		test(t, s, log)
	})
}

func (s *simulated) dialGuarded() *conn {
	c := &conn{t: s.t, socket: testutil.Get(s.network.Dialer("client")(s.t.Context(), s.host+":9094"))}
	s.t.Cleanup(func() { _ = c.socket.Close() })
	return c
}

func mechanisms(user, password string) []sasl.Mechanism {
	salted := scram.Auth{User: user, Pass: password}
	return []sasl.Mechanism{
		plain.Auth{User: user, Pass: password}.AsMechanism(), salted.AsSha256Mechanism(), salted.AsSha512Mechanism(),
	}
}

func (c *conn) handshake(version int16, mechanism string) string {
	resp := c.ask(&kmsg.SASLHandshakeRequest{Version: version, Mechanism: mechanism}).(*kmsg.SASLHandshakeResponse)
	return fmt.Sprint(verdict(resp.ErrorCode), " ", resp.SupportedMechanisms)
}

func (c *conn) authenticate(message []byte) *kmsg.SASLAuthenticateResponse {
	return c.ask(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: message}).(*kmsg.SASLAuthenticateResponse)
}

// logIn returns "ok" and the login's lifetime, or else all that the client was told.
func (c *conn) logIn(mechanism sasl.Mechanism) string {
	c.handshake(1, mechanism.Name())
	client, message, _ := mechanism.Authenticate(c.t.Context(), "")
	for round := 1; ; round++ {
		resp := c.authenticate(message)
		if resp.ErrorCode != 0 {
			return fmt.Sprint(verdict(resp.ErrorCode), " in round ", round, ": ", *resp.ErrorMessage)
		}
		done, next, err := client.Challenge(resp.SASLAuthBytes)
		message = testutil.Get(next, err)
		if done {
			return fmt.Sprint("ok ", resp.SessionLifetimeMillis)
		}
	}
}

// logInBare follows version 0 of the handshake, and reports whether it got in.
func (c *conn) logInBare(mechanism sasl.Mechanism) bool {
	c.handshake(0, mechanism.Name())
	client, message, _ := mechanism.Authenticate(c.t.Context(), "")
	for {
		testutil.Get(c.socket.Write(kbin.AppendBytes(nil, message)))
		answer, err := readFrame(c.socket)
		if err != nil {
			return false
		}
		done, next, err := client.Challenge(answer)
		message = testutil.Get(next, err)
		if done {
			return true
		}
	}
}

// brokers returns those that the client is told of.
func (c *conn) brokers() (addresses []string) {
	for _, b := range c.ask(&kmsg.MetadataRequest{Version: 12}).(*kmsg.MetadataResponse).Brokers {
		addresses = append(addresses, fmt.Sprint(b.Host, ":", b.Port))
	}
	return addresses
}

// setPassword leaves the user with a SCRAM-SHA-256 credential alone, or with none for an empty password.
func (c *conn) setPassword(user, password string) {
	req := &kmsg.AlterUserSCRAMCredentialsRequest{}
	described := c.ask(&kmsg.DescribeUserSCRAMCredentialsRequest{
		Users: []kmsg.DescribeUserSCRAMCredentialsRequestUser{{Name: user}},
	})
	for _, held := range described.(*kmsg.DescribeUserSCRAMCredentialsResponse).Results[0].CredentialInfos {
		if held.Mechanism != 1 || password == "" {
			req.Deletions = append(req.Deletions, kmsg.AlterUserSCRAMCredentialsRequestDeletion{
				Name: user, Mechanism: held.Mechanism,
			})
		}
	}
	if salt := []byte("salt"); password != "" {
		req.Upsertions = []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{{
			Name: user, Mechanism: 1, Iterations: 4096, Salt: salt,
			SaltedPassword: testutil.Get(pbkdf2.Key(sha256.New, password, salt, 4096, sha256.Size)),
		}}
	}
	testutil.Equal(c.t, verdict(c.ask(req).(*kmsg.AlterUserSCRAMCredentialsResponse).Results[0].ErrorCode), "ok")
}

func (s *simulated) admits(user, password string) bool {
	return s.dialGuarded().logIn(mechanisms(user, password)[1]) == "ok 0"
}

func TestEachMechanismWithBothHandshakes(t *testing.T) {
	withGuardedNode(t, func(t *testing.T, s *simulated, _ *journal) {
		s.setPassword("a", "b") // whose bare PLAIN message is shorter than any request
		for _, mechanism := range append(mechanisms("admin", adminPassword), mechanisms("a", "b")[0]) {
			framed, bare := s.dialGuarded(), s.dialGuarded()
			testutil.Equal(t, framed.logIn(mechanism), "ok 0")
			testutil.Equal(t, bare.logInBare(mechanism), true)
			time.Sleep(time.Minute) // the deadline for logging in is off
			wantList(t, slices.Concat(framed.brokers(), bare.brokers(), s.brokers()), "n1:9094", "n1:9094", "n1:9092")
		}
	})
}

func TestUnknownUserFailsLikeAWrongPassword(t *testing.T) {
	withGuardedNode(t, func(t *testing.T, s *simulated, log *journal) {
		for i := range 3 {
			var outcomes []string
			for _, user := range []string{"admin", "mistyped-secret"} {
				c, began := s.dialGuarded(), time.Now()
				outcomes = append(outcomes, c.logIn(mechanisms(user, "wrong-secret")[i]))
				testutil.Equal(t, time.Since(began).Truncate(100*time.Millisecond), 700*time.Millisecond)
				c.wantClosed()
				testutil.Equal(t, s.dialGuarded().logInBare(mechanisms(user, "wrong-secret")[i]), false)
			}
			testutil.Equal(t, strings.HasPrefix(outcomes[0], "SASL_AUTHENTICATION_FAILED"), true)
			testutil.Equal(t, outcomes[1], outcomes[0])
		}
		confused := s.dialGuarded()
		confused.handshake(1, "SCRAM-SHA-256")
		testutil.Equal(t, verdict(confused.authenticate([]byte("\x00admin\x00a-secret,with,some,commas")).ErrorCode),
			"SASL_AUTHENTICATION_FAILED")
		synctest.Wait()
		testutil.Equal(t, log.has(`the password for \"admin\" is wrong`) && log.has("no user has that name"), true)
		testutil.Equal(t, log.has("secret") || log.has("horse"), false)
	}, "connection.failed.authentication.delay.ms=700")
}

func TestMechanismsThatAreNotServedAreRefusedByName(t *testing.T) {
	withGuardedNode(t, func(t *testing.T, s *simulated, log *journal) {
		for mechanism, name := range map[string]string{
			"GSSAPI": "Kerberos", "OAUTHBEARER": "(OAuth)", "AWS_MSK_IAM": "AWS IAM", "PLAIN": `\"PLAIN\"`,
		} {
			c := s.dialGuarded()
			testutil.Equal(t, c.handshake(1, mechanism), "UNSUPPORTED_SASL_MECHANISM [SCRAM-SHA-512]")
			c.wantClosed()
			testutil.Equal(t, log.has(name), true)
		}
	}, "listener.name.sasl_plaintext.sasl.enabled.mechanisms=SCRAM-SHA-512")
}

func TestEveryAPIIsRefusedBeforeLogin(t *testing.T) {
	open := []kmsg.Key{kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate}
	withGuardedNode(t, func(t *testing.T, s *simulated, log *journal) {
		for key, versions := range s.served() {
			if slices.Contains(open, key) {
				continue
			}
			fresh, halfway := s.dialGuarded(), s.dialGuarded()
			halfway.handshake(1, "SCRAM-SHA-256")
			testutil.Equal(t, verdict(halfway.authenticate([]byte("n,,n=admin,r=nonce")).ErrorCode), "ok")
			for _, c := range []*conn{fresh, halfway} {
				c.send(probe(key, versions.MaxVersion, topic{name: "t"}, kmsg.ACLResourceTypeTopic))
				c.wantClosed()
			}
			testutil.Equal(t, log.has("a "+key.Name()+" request came before a login"), true)
		}
		testutil.Equal(t, log.has("a Produce request"), true)
	})
}

func TestFramesAndTimeAreShortBeforeLogin(t *testing.T) {
	withGuardedNode(t, func(t *testing.T, s *simulated, log *journal) {
		large, bare := s.dialGuarded(), s.dialGuarded()
		bare.handshake(0, "PLAIN")
		began := time.Now()
		for _, c := range []*conn{large, bare} {
			testutil.Get(c.socket.Write(append(binary.BigEndian.AppendUint32(nil, 16<<10+1), 0,
				byte(kmsg.ApiVersions))))
			c.wantClosed()
		}
		testutil.Equal(t, time.Since(began) < time.Second, true)

		silent, chatty := s.dialGuarded(), s.dialGuarded()
		for range 4 {
			time.Sleep(time.Second)
			chatty.ask(&kmsg.ApiVersionsRequest{})
		}
		silent.wantClosed()
		chatty.wantClosed()
		testutil.Equal(t, time.Since(began).Truncate(time.Second), 5*time.Second)
		synctest.Wait()
		testutil.Equal(t, log.has("connections.max.login.ms"), true)
	}, "connections.max.login.ms=5000")
}

func TestLoggingInAgain(t *testing.T) {
	withGuardedNode(t, func(t *testing.T, s *simulated, _ *journal) {
		s.setPassword("app", "one")
		renewing := s.dialGuarded()
		lapsing := s.dialGuarded()
		switching := s.dialGuarded()
		removed := s.dialGuarded()
		admin, app := mechanisms("admin", adminPassword)[1], mechanisms("app", "one")[1]
		wantList(t, []string{renewing.logIn(admin), lapsing.logIn(admin), switching.logIn(admin), removed.logIn(app)},
			"ok 60000", "ok 60000", "ok 60000", "ok 60000")
		time.Sleep(50 * time.Second)
		testutil.Equal(t, renewing.logIn(admin), "ok 60000")
		testutil.Equal(t, strings.HasPrefix(switching.logIn(app), "SASL_AUTHENTICATION_FAILED"), true)
		switching.wantClosed()
		s.setPassword("app", "")
		testutil.Equal(t, strings.HasPrefix(removed.logIn(app), "SASL_AUTHENTICATION_FAILED"), true)
		removed.wantClosed()

		time.Sleep(20 * time.Second)
		wantList(t, renewing.brokers(), "n1:9094")
		lapsing.handshake(1, "PLAIN") // to begin is not enough
		lapsing.send(&kmsg.MetadataRequest{})
		lapsing.wantClosed()

		time.Sleep(2 * time.Minute) // an idle client may renew late
		testutil.Equal(t, renewing.logIn(admin), "ok 60000")
		wantList(t, renewing.brokers(), "n1:9094")
	}, "connections.max.reauth.ms=60000")
}

func TestFirstUserOfACluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := peertest.New()
		nodes := []*simulated{
			guarded(t, network, 0, threePeers), guarded(t, network, 1, threePeers), guarded(t, network, 2, threePeers),
		}
		wantAdmitted := func(user, password string, want bool) {
			t.Helper()
			for _, s := range nodes {
				testutil.Equal(t, s.admits(user, password), want)
			}
		}
		crashAll := func() {
			for _, s := range nodes {
				s.kill()
			}
			startAll(t, nodes...)
		}
		shownToAStranger := func(s *simulated) string {
			c := s.dialGuarded()
			c.handshake(1, "SCRAM-SHA-256")
			_, salt, _ := strings.Cut(string(c.authenticate([]byte("n,,n=nobody,r=nonce")).SASLAuthBytes), ",s=")
			return salt
		}
		startAll(t, nodes...)
		wantAdmitted("admin", adminPassword, true)
		decoy := shownToAStranger(nodes[0])
		crashAll()
		testutil.Equal(t, shownToAStranger(nodes[2]), decoy)

		nodes[1].setPassword("admin", "changed")
		wantAdmitted("admin", "changed", true)
		crashAll()
		wantAdmitted("admin", adminPassword, false)
		wantAdmitted("admin", "changed", true)

		nodes[2].setPassword("admin", "")
		crashAll()
		wantAdmitted("admin", adminPassword, false)

		nodes[0].kill()
		nodes[0].options = guarded(t, network, 0, threePeers, "sasl.bootstrap.user=rescue").options
		startAll(t, nodes[0])
		wantAdmitted("rescue", adminPassword, true)
	})
}

func TestPasswordIsNeitherStoredNorDescribed(t *testing.T) {
	b := start(t, "sasl.bootstrap.user=admin", "sasl.bootstrap.password="+adminPassword)
	described := b.ask(&kmsg.DescribeConfigsRequest{
		Version: 4, IncludeSynonyms: true,
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: 4, ResourceName: "1"}},
	})
	stored := described.AppendTo(nil)
	testutil.Equal(t, bytes.Contains(stored, []byte("sasl.bootstrap.password")), true)
	b.stop()
	for _, path := range testutil.Get(filepath.Glob(filepath.Join(b.dir, "*"))) {
		content, _ := os.ReadFile(path) // folders hold only partitions
		stored = append(stored, content...)
	}
	testutil.Equal(t, bytes.Count(stored, []byte("admin")) > 2, true)
	testutil.Equal(t, bytes.Contains(stored, []byte("horse")), false)
}

func TestBadPasswordFileStopsStartUp(t *testing.T) {
	for path, want := range map[string]string{
		fileWith(t, "\n"): "it has no password", fileWith(t, "admin\nhunter2\n"): "must be one line",
		filepath.Join(t.TempDir(), "absent"): "no such file",
	} {
		b := broker{
			dir: t.TempDir(), settings: []string{"sasl.bootstrap.user=admin", "sasl.bootstrap.password.file=" + path},
		}
		if _, err := node.Start(t.Context(), b.options()); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

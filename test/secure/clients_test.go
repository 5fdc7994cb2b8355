package secure

import (
	"fmt"
	"slices"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/driver"
	"github.com/partita-log/partita/test/internal/harness"
	"github.com/partita-log/partita/test/internal/raw"
)

var mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}

// habits is how a client behaves against Apache Kafka. PARTITA_TEST_SUBJECT=kafka checks that.
type habits struct {
	wrongPassword, wrongCertificate string   // part of its message
	unusable                        []string // mechanisms with which it cannot log in to Kafka either
}

const goUntrusted, librdkafkaRefused = "x509: certificate signed by unknown authority", "SASL authentication error: " +
	"Authentication failed"

var clientHabits = map[string]habits{
	"java": {
		wrongPassword:    "SaslAuthenticationException: Authentication failed",
		wrongCertificate: "PKIX path building failed",
	},
	"librdkafka": {
		wrongPassword: librdkafkaRefused, wrongCertificate: "certificate verify failed", unusable: mechanisms[1:],
	},
	"confluent-kafka": {wrongPassword: librdkafkaRefused, wrongCertificate: "certificate verify failed"},
	"franz-go":        {wrongPassword: "SASL_AUTHENTICATION_FAILED", wrongCertificate: goUntrusted},
	"sarama":          {wrongPassword: "SASL Authentication failed", wrongCertificate: goUntrusted},
	"kafka-go":        {wrongPassword: "SASL Authentication Failed", wrongCertificate: goUntrusted},
	"kafkajs": {
		wrongPassword:    "authentication failed: Authentication failed",
		wrongCertificate: "unable to verify the first certificate",
	},
	"kafka-python-3": {wrongPassword: "SaslAuthenticationFailed", wrongCertificate: "CERTIFICATE_VERIFY_FAILED"},
	"kafka-python-2": {
		wrongPassword: "Error receiving reply from server", wrongCertificate: "CERTIFICATE_VERIFY_FAILED",
	},
}

func TestClients(t *testing.T) {
	t.Parallel()
	clients, files := driver.Install(t), makeCertificates(t)
	b := start(t, harness.SubjectIsPartita(), files, nil)
	addr, right := b.Secure["SASL_SSL"], driver.Login{User: user, Password: password, CAFile: files.path("ca.pem")}

	pool := harness.NewPool(t, 4)
	for i, client := range clients {
		habit, known := clientHabits[client.Name]
		if !known {
			t.Errorf("add %s to clientHabits", client.Name)
			continue
		}
		pool.Run(client.Name, func(t *testing.T) {
			topic, login := client.Name, right
			harness.CreateTopic(t, b.Addr, topic, 1, nil)
			usable := slices.DeleteFunc(slices.Clone(mechanisms), func(m string) bool {
				return slices.Contains(habit.unusable, m)
			})
			// Each process is costly, so the clients share the mechanisms out for all but producing.
			login.Mechanism = usable[i%len(usable)]

			wrong := login
			wrong.Password = "wrong"
			client.With(wrong).FailToProduce(t, addr, topic, habit.wrongPassword)
			wrong = login
			wrong.CAFile = files.path("other-ca.pem")
			client.With(wrong).FailToProduce(t, addr, topic, habit.wrongCertificate)

			for _, mechanism := range habit.unusable {
				wrong = right
				wrong.Mechanism = mechanism
				client.With(wrong).FailToProduce(t, addr, topic, habit.wrongPassword)
			}

			member := client.With(login).Consume(t, addr, topic, client.Name)
			var want []driver.Record
			for offset, mechanism := range usable {
				login.Mechanism = mechanism
				want = append(want, driver.Record{Offset: int64(offset), Key: "by", Value: mechanism})
				client.With(login).Produce(t, addr, topic, raw.None, want[offset:])
			}
			testutil.Eventually(t, func() error {
				if got := member.Records(); !slices.Equal(got, want) {
					return fmt.Errorf("read %v, want %v", got, want)
				}
				return nil
			})
		})
	}
	pool.Wait()
}

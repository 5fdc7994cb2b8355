package main

import (
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"

	"github.com/IBM/sarama"
	kafkasasl "github.com/segmentio/kafka-go/sasl"
	kafkaplain "github.com/segmentio/kafka-go/sasl/plain"
	kafkascram "github.com/segmentio/kafka-go/sasl/scram"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	franzscram "github.com/twmb/franz-go/pkg/sasl/scram"
	"github.com/xdg-go/scram"
)

// Without a mechanism, connections are plaintext.
var mechanism, user, password = os.Getenv("DRIVER_MECHANISM"), os.Getenv("DRIVER_USER"), os.Getenv("DRIVER_PASSWORD")

func tlsConfig() *tls.Config {
	authority, err := os.ReadFile(os.Getenv("DRIVER_CA_FILE"))
	if err != nil {
		log.Fatal(err)
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	return config
}

func newFranzClient(opts ...kgo.Opt) (*kgo.Client, error) {
	if mechanism != "" {
		salted := franzscram.Auth{User: user, Pass: password}
		opts = append(opts, kgo.DialTLSConfig(tlsConfig()),
			kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)), kgo.SASL(map[string]sasl.Mechanism{
				"PLAIN":         plain.Auth{User: user, Pass: password}.AsMechanism(),
				"SCRAM-SHA-256": salted.AsSha256Mechanism(),
				"SCRAM-SHA-512": salted.AsSha512Mechanism(),
			}[mechanism]))
	}
	return kgo.NewClient(opts...)
}

func kafkaGoMechanism() kafkasasl.Mechanism {
	if mechanism == "PLAIN" {
		return kafkaplain.Mechanism{Username: user, Password: password}
	}
	salted, err := kafkascram.Mechanism(map[string]kafkascram.Algorithm{
		"SCRAM-SHA-256": kafkascram.SHA256, "SCRAM-SHA-512": kafkascram.SHA512,
	}[mechanism], user, password)
	if err != nil {
		log.Fatal(err)
	}
	return salted
}

func newSaramaConfig() *sarama.Config {
	config := sarama.NewConfig()
	if mechanism != "" {
		config.Net.TLS.Enable, config.Net.TLS.Config = true, tlsConfig()
		login := &config.Net.SASL
		login.Enable = true
		login.Mechanism = sarama.SASLMechanism(mechanism)
		login.User = user
		login.Password = password
		login.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &saramaSCRAM{} }
	}
	return config
}

// saramaSCRAM is the part that sarama leaves to its users.
type saramaSCRAM struct{ *scram.ClientConversation }

func (s *saramaSCRAM) Begin(user, password, authorizationID string) error {
	hashes := map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512}
	client, err := hashes[mechanism].NewClient(user, password, authorizationID)
	if err == nil {
		s.ClientConversation = client.NewConversation()
	}
	return err
}

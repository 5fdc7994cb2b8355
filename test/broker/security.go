package broker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Security gives a broker of either kind secure listeners beside the open one at Addr.
type Security struct {
	// Protocols are any of SSL, SASL_PLAINTEXT and SASL_SSL. Each gets a listener of that name; see Broker.Secure.
	Protocols []string
	// KeyStore is a PEM file with the broker's key and certificate, and TrustStore one with its clients' authority.
	KeyStore, TrustStore string
	// Users maps names to passwords, for PLAIN and both SCRAM mechanisms.
	Users map[string]string
}

// reserveSecure finds a port for each secure listener.
func (b *Broker) reserveSecure(security Security) error {
	b.Secure, b.users = map[string]string{}, security.Users
	for _, protocol := range security.Protocols {
		p, err := reservePort()
		if err != nil {
			return err
		}
		b.ports, b.Secure[protocol] = append(b.ports, p), p.addr
	}
	return nil
}

// listeners returns those for clients, as the setting of that name takes them.
func (b *Broker) listeners() string {
	list := []string{"PLAINTEXT://" + b.Addr}
	for _, protocol := range slices.Sorted(maps.Keys(b.Secure)) {
		list = append(list, protocol+"://"+b.Secure[protocol])
	}
	return strings.Join(list, ",")
}

// settings returns the caller's, over those that its Security calls for.
func (o Options) settings() map[string]string {
	settings := map[string]string{}
	for store, path := range map[string]string{
		"ssl.keystore": o.Security.KeyStore, "ssl.truststore": o.Security.TrustStore,
	} {
		if path != "" {
			settings[store+".type"], settings[store+".location"] = "PEM", path
		}
	}
	maps.Copy(settings, o.Settings)
	return settings
}

// kafkaSettings is settings with what Kafka needs to be told and Partita does not.
func (o Options) kafkaSettings() map[string]string {
	plain := []string{"org.apache.kafka.common.security.plain.PlainLoginModule required"}
	for name, password := range o.Security.Users {
		plain = append(plain, fmt.Sprintf("user_%s=%q", name, password))
	}
	const scram = "org.apache.kafka.common.security.scram.ScramLoginModule required"
	settings := map[string]string{}
	for _, protocol := range o.Security.Protocols {
		settings["listener.security.protocol.map"] = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL," +
			"SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL"
		settings["sasl.enabled.mechanisms"] = "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"
		for mechanism, module := range map[string]string{
			"plain": strings.Join(plain, " "), "scram-sha-256": scram, "scram-sha-512": scram,
		} {
			settings["listener.name."+strings.ToLower(protocol)+"."+mechanism+".sasl.jaas.config"] = module + ";"
		}
	}
	maps.Copy(settings, o.settings())
	return settings
}

// addUsers gives the users their SCRAM credentials, and returns once this broker shows them.
func (b *Broker) addUsers(ctx context.Context) error {
	if len(b.users) == 0 {
		return nil
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} { // Kafka takes one at a time
		var upserts []kadm.UpsertSCRAM
		for name, password := range b.users {
			upserts = append(upserts, kadm.UpsertSCRAM{
				User: name, Mechanism: mechanism, Iterations: 4096, Password: password,
			})
		}
		altered, err := admin.AlterUserSCRAMs(ctx, nil, upserts)
		if err == nil {
			err = altered.Error()
		}
		if err != nil {
			return fmt.Errorf("add users: %w", err)
		}
	}
	for ; ; time.Sleep(pollInterval) {
		described, err := admin.DescribeUserSCRAMs(ctx, slices.Collect(maps.Keys(b.users))...)
		if err != nil || !slices.ContainsFunc(described.Sorted(), func(u kadm.DescribedUserSCRAM) bool {
			return len(u.CredInfos) < 2
		}) {
			return err
		}
	}
}

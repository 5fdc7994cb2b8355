package partita_test

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita"
)

func smallConfig(t *testing.T) partita.Config {
	return partita.Config{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Settings: map[string]string{"log.journal.bytes": "1048576", "log.reserve.bytes": "0"},
	}
}

func TestDataOutlivesTheBrokerAndTheBrokerItsContext(t *testing.T) {
	t.Setenv("PARTITA_AUTO_CREATE_TOPICS_ENABLE", "false")
	config := smallConfig(t)
	for want := range int64(2) {
		ctx, cancel := context.WithCancel(t.Context())
		broker, err := partita.Start(ctx, config)
		cancel()
		if err != nil {
			t.Fatal(err)
		}
		client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation())
		if err != nil {
			t.Fatal(err)
		}
		if record, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).First(); err != nil ||
			record.Offset != want {
			t.Errorf("got offset %d and error %v, want offset %d", record.Offset, err, want)
		}
		client.Close()
		select {
		case <-broker.Done():
			t.Error("a healthy broker is done")
		default:
		}
		if err := errors.Join(broker.Stop(), broker.Stop()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestMistakesNameTheirField(t *testing.T) {
	for want, spoil := range map[string]func(*partita.Config){
		`Config.Settings: "num.partition" is not a broker setting`: func(c *partita.Config) {
			c.Settings["num.partition"] = "3"
		},
		"Config.Listen: ": func(c *partita.Config) { c.Listen = "9092" },
	} {
		config := smallConfig(t)
		spoil(&config)
		if _, err := partita.Start(t.Context(), config); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got the error %v, want %s", err, want)
		}
	}
}

func TestContextEndsTheWaitForACluster(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		if conn, err := silent.Accept(); err == nil {
			conn.Close()
		}
	}()
	config := smallConfig(t)
	config.Settings["cluster.listener"], config.Settings["cluster.join"] = "127.0.0.1:0", silent.Addr().String()
	if _, err := partita.Start(ctx, config); !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v, want the context's", err)
	}
}

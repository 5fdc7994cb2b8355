package partita_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita"
)

func ExampleStart() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "partita")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)

	broker, err := partita.Start(ctx, partita.Config{
		DataDir:  dir,
		Listen:   "127.0.0.1:0",
		Settings: map[string]string{"log.journal.bytes": "1048576", "log.reserve.bytes": "0"},
		Logger:   slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err)
	}
	defer func() { fmt.Println("stopped:", broker.Stop()) }()

	client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.AllowAutoTopicCreation())
	if err != nil {
		panic(err)
	}
	defer client.Close()
	record, err := client.ProduceSync(ctx, &kgo.Record{Topic: "greetings", Value: []byte("hello")}).First()
	fmt.Println(record.Offset, err)
	// Output:
	// 0 <nil>
	// stopped: <nil>
}

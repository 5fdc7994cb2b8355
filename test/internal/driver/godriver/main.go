// Godriver is the driver for the Go clients. Its first argument names the
// library, and the rest follow the protocol of package driver.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

type record struct{ key, value []byte }

type library interface {
	produce(ctx context.Context, broker, topic, codec string, records []record) error
	// consume prints records until ctx ends.
	consume(ctx context.Context, broker, topic, group string, settings []string) error
}

var libraries = map[string]library{"franz-go": franzGo{}, "sarama": saramaLibrary{}, "kafka-go": kafkaGo{}}

func main() {
	if len(os.Args) < 6 || libraries[os.Args[1]] == nil {
		log.Fatal("usage: godriver franz-go|sarama|kafka-go produce|consume|transact BROKER TOPIC CODEC|GROUP|ID [SETTING=VALUE]...")
	}
	if err := run(libraries[os.Args[1]], os.Args[2], os.Args[3], os.Args[4], os.Args[5], os.Args[6:]); err != nil {
		log.Fatal(err)
	}
}

func run(lib library, mode, broker, topic, codecOrGroup string, settings []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if mode == "transact" {
		return transact(ctx, lib, broker, topic, codecOrGroup)
	}
	if mode == "consume" {
		return lib.consume(ctx, broker, topic, codecOrGroup, settings)
	}
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var records []record
	for line := range strings.Lines(string(input)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		records = append(records, record{[]byte(key), []byte(value)})
	}
	return lib.produce(ctx, broker, topic, codecOrGroup, records)
}

func printRecord(partition int32, offset int64, key, value []byte) {
	fmt.Printf("%d\t%d\t%s\t%s\n", partition, offset, key, value)
}

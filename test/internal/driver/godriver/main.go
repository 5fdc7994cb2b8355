// Godriver is the driver for the Go clients. Its first argument names the
// library, and the rest follow the protocol of package driver.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
)

type record struct{ key, value []byte }

type library interface {
	produce(ctx context.Context, brokers []string, topic, codec string, records []record) error
	// consume prints records until ctx ends.
	consume(ctx context.Context, brokers []string, topic, group string, settings []string) error
	// stream returns a function that starts to send a record, and calls done with its fate.
	stream(ctx context.Context, brokers []string, topic string) (send func(r record, done func(error)), err error)
}

var libraries = map[string]library{"franz-go": franzGo{}, "sarama": saramaLibrary{}, "kafka-go": kafkaGo{}}

func main() {
	if len(os.Args) < 6 || libraries[os.Args[1]] == nil {
		log.Fatal("usage: godriver franz-go|sarama|kafka-go produce|stream|consume|transact BROKERS TOPIC " +
			"CODEC|GROUP|ID [SETTING=VALUE]...")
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
	brokers := strings.Split(broker, ",")
	if mode == "stream" {
		return stream(ctx, lib, brokers, topic)
	}
	if mode == "consume" {
		return lib.consume(ctx, brokers, topic, codecOrGroup, settings)
	}
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	var records []record
	for line := range strings.Lines(string(input)) {
		records = append(records, parseRecord(strings.TrimSuffix(line, "\n")))
	}
	return lib.produce(ctx, brokers, topic, codecOrGroup, records)
}

func parseRecord(line string) record {
	key, value, _ := strings.Cut(line, "\t")
	return record{[]byte(key), []byte(value)}
}

func stream(ctx context.Context, lib library, brokers []string, topic string) error {
	send, err := lib.stream(ctx, brokers, topic)
	if err != nil {
		return err
	}
	var pending sync.WaitGroup
	defer pending.Wait()
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		r := parseRecord(lines.Text())
		pending.Add(1)
		send(r, func(err error) {
			defer pending.Done()
			if err != nil {
				fmt.Printf("%s\t%q\n", r.key, err)
			} else {
				fmt.Printf("%s\tok\n", r.key)
			}
		})
	}
	return lines.Err()
}

const reportErrors = "errors=report"

// unlessReported returns an error that is to end a consumer.
func unlessReported(err error, settings []string) error {
	if err == nil || !slices.Contains(settings, reportErrors) {
		return err
	}
	fmt.Fprintf(os.Stderr, "consumer error: %q\n", err)
	return nil
}

func printRecord(partition int32, offset int64, key, value []byte) {
	fmt.Printf("%d\t%d\t%s\t%s\n", partition, offset, key, value)
}

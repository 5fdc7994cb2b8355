package machine_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/coordinator/txn/machine"
	"github.com/partita-log/partita/internal/coordinator/txn/record"
	"github.com/partita-log/partita/internal/kafka"
)

// TestScripts runs the files in testdata.
// A producer is written ID:EPOCH, and the transactional id is "a" unless id= says otherwise.
//
//	init [was=PRODUCER] [timeout=1m]
//	add by=PRODUCER to=(TOPIC-N,...) | many=N
//	verify by=PRODUCER
//	commit|abort by=PRODUCER [bump]
//	complete            the markers are durable
//	advance by=SPAN
//	jump epoch=N        stands for that many restarts of the producer
//	failover            replays the log into a new machine
//	limit ids=N
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := newWorld()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			before := len(w.log)
			lines := []string{w.run(t, d)}
			for _, stored := range w.log[before:] {
				lines = append(lines, "stored "+show(stored))
			}
			return strings.TrimSpace(strings.Join(lines, "\n"))
		})
	})
}

func (w *world) run(t *testing.T, d *datadriven.TestData) string {
	id := "a"
	d.MaybeScanArgs(t, "id", &id)
	switch d.Cmd {
	case "init":
		timeout := time.Minute
		d.MaybeScanArgs(t, "timeout", &timeout)
		return answer(w.init(id, timeout, producerArg(t, d, "was")))
	case "add":
		return answer(w.add(id, producerArg(t, d, "by"), partitionsArg(t, d)))
	case "verify":
		partitions, err := w.machine.VerifyPartitions(id, producerArg(t, d, "by"))
		if err != nil {
			return answer(machine.Decision{Err: err})
		}
		return fmt.Sprint(partitions)
	case "commit", "abort":
		return answer(w.end(id, producerArg(t, d, "by"), d.Cmd == "commit", d.HasArg("bump")))
	case "complete":
		w.store(w.machine.Complete(w.env(), id))
	case "advance":
		var span time.Duration
		d.ScanArgs(t, "by", &span)
		if next := w.advance(span); next != machine.Never {
			return fmt.Sprint("next deadline in ", time.Duration(next-w.now)*time.Millisecond)
		}
	case "jump":
		var epoch int
		d.ScanArgs(t, "epoch", &epoch)
		w.jump(id, kafka.ProducerEpoch(epoch))
	case "failover":
		w.failover(t)
	case "limit":
		d.ScanArgs(t, "ids", &w.config.MaxIDs)
	default:
		d.Fatalf(t, "unknown command")
	}
	return ""
}

func producerArg(t *testing.T, d *datadriven.TestData, name string) record.Producer {
	producer, text := record.Nobody, ""
	if d.MaybeScanArgs(t, name, &text) {
		if _, err := fmt.Sscanf(text, "%d:%d", &producer.ID, &producer.Epoch); err != nil {
			d.Fatalf(t, "%s=%s: %v", name, text, err)
		}
	}
	return producer
}

func partitionsArg(t *testing.T, d *datadriven.TestData) (partitions []kafka.TopicPartition) {
	var (
		names []string
		many  int
	)
	d.MaybeScanArgs(t, "to", &names)
	d.MaybeScanArgs(t, "many", &many)
	for i := range many {
		names = append(names, fmt.Sprint("wide-", i))
	}
	for _, name := range names {
		topic, digits, _ := strings.Cut(name, "-")
		number, err := strconv.Atoi(digits)
		if err != nil {
			d.Fatalf(t, "%s: %v", name, err)
		}
		partitions = append(partitions, kafka.TopicPartition{Topic: topic, Partition: kafka.Partition(number)})
	}
	return partitions
}

func answer(d machine.Decision) string {
	if explained, ok := errors.AsType[*kafka.Error](d.Err); ok {
		return explained.Code.Message + ": " + explained.Message
	}
	if d.Err != nil {
		return kerr.TypedErrorForCode(kafka.Code(d.Err)).Message
	}
	return fmt.Sprintf("ok %d:%d", d.Producer.ID, d.Producer.Epoch)
}

func show(t *record.Transaction) string {
	text := t.ID + " " + t.State.String()
	if t.State == record.Dead {
		return text
	}
	text += fmt.Sprintf(" %d:%d", t.Producer.ID, t.Producer.Epoch)
	if t.Previous != record.Nobody {
		text += fmt.Sprintf(" previous=%d:%d", t.Previous.ID, t.Previous.Epoch)
	}
	if t.Bumped {
		text += " bumped"
	}
	switch count := len(t.Partitions); {
	case count > 10:
		text += fmt.Sprintf(" [%d partitions]", count)
	case count > 0:
		text += fmt.Sprint(" ", t.Partitions)
	}
	return text
}

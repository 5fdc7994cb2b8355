package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/kafka/batch"
	"github.com/partita-log/partita/internal/storage/disk"
	"github.com/partita-log/partita/internal/storage/log"
	"github.com/partita-log/partita/internal/storage/store"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

const (
	// dumpSegmentBytes is well below the 2 GiB that Kafka's tool can read.
	dumpSegmentBytes = 1 << 30
	dumpReadBytes    = 1 << 20
)

func dumpCommand(out *render.Output) *cobra.Command {
	command := &cobra.Command{
		Use:   "dump TOPIC",
		Short: "Write a partition of a stopped node as Kafka segments",
		Long: `Write a partition's batches, as a stopped node has them, to the new folder TOPIC-PARTITION, for
kafka-dump-log.sh. The data directory is not changed.`,
		Example: `  partita dump orders --partition 3 --data /var/lib/partita
  kafka-dump-log.sh --print-data-log --files orders-3/00000000000000000000.log`,
		Args: oneName("topic"),
	}
	flags := command.Flags()
	data := flags.String("data", "partita-data", "read the node's data from `DIR`")
	partition := flags.Int32("partition", 0, "the partition's `NUMBER`")
	parent := flags.String("out", ".", "make the folder in `DIR`")
	flags.BoolVar(&out.JSON, "json", false, "print JSON")
	command.RunE = func(_ *cobra.Command, args []string) error {
		d := &dump{Topic: args[0], Partition: *partition, Files: []string{}, Damaged: []offsetRange{}}
		if err := d.run(*data, *parent); err != nil {
			return err
		}
		if err := render.Report(out, d, d.text); err != nil || len(d.Damaged) == 0 {
			return err
		}
		return render.Errorf(render.ExitIncomplete, "the dump lacks the damaged offsets %s", rangesText(d.Damaged))
	}
	return command
}

type dump struct {
	Topic       string        `json:"topic"`
	Partition   int32         `json:"partition"`
	StartOffset int64         `json:"start_offset"`
	EndOffset   int64         `json:"end_offset"`
	Files       []string      `json:"files"`
	Damaged     []offsetRange `json:"damaged"`
	// Offloaded are the offsets that the node has let go of, which only the bucket has.
	Offloaded *offsetRange `json:"offloaded,omitempty"`

	causes  []string // of the damage
	folder  string
	segment *os.File // may be nil
	bytes   int      // in it
}

func (d *dump) run(data, parent string) error {
	node, err := openStoppedNode(data)
	if err != nil {
		return err
	}
	defer node.Close()
	logs, err := store.Inspect(disk.View{FS: node.FS})
	if err != nil {
		return err
	}
	defer logs.Close()
	id, err := d.find(node, logs)
	if err != nil {
		return err
	}
	if err := d.makeFolder(parent, node.FS.Path(".")); err != nil {
		return err
	}
	return errors.Join(logs.Read(id, d.copy), d.closeSegment())
}

// find returns the node's latest replica of the partition.
func (d *dump) find(node *stoppedNode, logs *store.Inspection) (found store.ReplicaID, _ error) {
	topic := node.image.Topic(d.Topic)
	if topic == nil {
		return found, fmt.Errorf("node %d knows no topic %q", node.NodeID, d.Topic)
	}
	for _, id := range logs.Replicas() {
		if id.Topic == topic.ID && id.Partition == kafka.Partition(d.Partition) && id.AssignedAt >= found.AssignedAt {
			found = id
		}
	}
	if found.Topic != topic.ID {
		return found, fmt.Errorf("node %d has never stored a record of partition %d of topic %q",
			node.NodeID, d.Partition, d.Topic)
	}
	return found, nil
}

func (d *dump) makeFolder(parent, data string) error {
	d.folder = filepath.Join(parent, fmt.Sprintf("%s-%d", d.Topic, d.Partition))
	absolute, err := filepath.Abs(d.folder)
	if err != nil {
		return err
	}
	if strings.HasPrefix(absolute, data+string(filepath.Separator)) {
		return render.Invalid("%s would be inside the data directory; choose another place with --out", d.folder)
	}
	if err := os.MkdirAll(parent, 0o750); err != nil {
		return err
	}
	err = os.Mkdir(d.folder, 0o750)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists already; remove it, or choose another place with --out", d.folder)
	}
	return err
}

// copy takes every batch, also those above the high watermark.
func (d *dump) copy(records log.Reader) error {
	bounds, err := records.Bounds()
	if err != nil {
		return err
	}
	d.StartOffset, d.EndOffset = int64(bounds.Start), int64(bounds.End)
	local := records.LocalStart()
	if local > bounds.Start {
		d.Offloaded = &offsetRange{int64(bounds.Start), int64(local - 1)}
	}
	for c := (log.Copier{Next: local}); c.Next < bounds.End; {
		from := c.Next
		batches, err := records.Copy(&c, dumpReadBytes)
		if err == nil && batches.Length == 0 {
			return nil
		}
		var data []byte
		if err == nil {
			data = make([]byte, batches.Length)
			var good int
			good, err = batches.Read(data)
			data = data[:good]
		}
		if damage, ok := errors.AsType[*log.Damage](err); ok {
			d.causes = append(d.causes, damage.Error())
			d.Damaged = append(d.Damaged, offsetRange{int64(max(damage.From, from)), int64(damage.To - 1)})
			c.Next, err = damage.To, nil
		}
		if err := errors.Join(err, d.write(data)); err != nil {
			return err
		}
	}
	return nil
}

// write takes whole batches. Kafka's tool wants a file to be named after an offset that is not above its first.
func (d *dump) write(batches []byte) error {
	if len(batches) == 0 {
		return nil
	}
	if d.segment == nil || d.bytes >= dumpSegmentBytes {
		first, err := batch.ParseHeader(batches)
		if err := errors.Join(err, d.closeSegment()); err != nil {
			return err
		}
		name := filepath.Join(d.folder, fmt.Sprintf("%020d.log", first.Base))
		d.segment, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
		if err != nil {
			return err
		}
		d.Files = append(d.Files, name)
	}
	d.bytes += len(batches)
	_, err := d.segment.Write(batches)
	return err
}

func (d *dump) closeSegment() error {
	segment := d.segment
	if segment == nil {
		return nil
	}
	d.segment, d.bytes = nil, 0
	return segment.Close()
}

func (d *dump) text(page *render.Page) {
	page.Line("Wrote %s of partition %d of topic %s, which starts at offset %d and ends at %d.",
		words.Count(len(d.Files), "segment"), d.Partition, d.Topic, d.StartOffset, d.EndOffset)
	for _, file := range d.Files {
		page.Line("%s", file)
	}
	if d.Offloaded != nil {
		page.Line("The offsets %s are left out, since only the bucket has them. `partita consume` can read them.",
			d.Offloaded)
	}
	for _, cause := range d.causes {
		page.Line("Damaged: %s", cause)
	}
}

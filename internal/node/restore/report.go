package restore

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/partita-log/partita/internal/base/words"
	"github.com/partita-log/partita/internal/cluster/metadata"
	"github.com/partita-log/partita/internal/config"
)

const (
	// timeLayout is RFC 3339 with the milliseconds that a root has.
	timeLayout = "2006-01-02T15:04:05.000Z07:00"
	namesShown = 20
)

// Report says what a restored cluster has got back.
type Report struct {
	// To is a time before which it has every acknowledged record, or zero if the bucket never had them all.
	To time.Time
	// Uncopied are the topics for which that does not hold, since they have remote.log.copy.disable.
	Uncopied []string
	// Damaged are the newer roots that could not be used. Only the node that has read them knows of them.
	Damaged []string
}

// NewReport describes a restored cluster.
func NewReport(image *metadata.Image, settings *config.Broker, damaged []string) *Report {
	r := &Report{To: image.Bucket().Restored.To, Damaged: damaged}
	for topic := range image.Topics() {
		if settings.Topic(topic.Settings).RemoteCopyDisable {
			r.Uncopied = append(r.Uncopied, topic.Name)
		}
	}
	return r
}

// Sentences words the report.
func (r *Report) Sentences() []string {
	first := "This cluster was restored from its bucket, which had yet to catch up: any partition may lack records."
	if !r.To.IsZero() {
		first = fmt.Sprintf("This cluster was restored from its bucket, with every record acknowledged before %s.",
			r.To.UTC().Format(timeLayout))
	}
	sentences := []string{first}
	if len(r.Uncopied) > 0 {
		sentences = append(sentences, fmt.Sprintf(
			"Topics with remote.log.copy.disable have only what was uploaded before that was set: %s.",
			words.Some(r.Uncopied, namesShown)))
	}
	if len(r.Damaged) > 0 {
		sentences = append(sentences, fmt.Sprintf("It is from an older root, because of damage to %s or its tables.",
			words.Some(r.Damaged, namesShown)))
	}
	return sentences
}

// Log writes the report as one line.
func (r *Report) Log(logger *slog.Logger) {
	attributes := []any{"up_to", "unknown"}
	if !r.To.IsZero() {
		attributes[1] = r.To.UTC().Format(timeLayout)
	}
	if len(r.Uncopied) > 0 {
		attributes = append(attributes, "except_topics_with_copy_disabled", words.Some(r.Uncopied, namesShown))
	}
	if len(r.Damaged) > 0 {
		attributes = append(attributes, "damaged_roots", len(r.Damaged))
	}
	logger.Info("restored from the bucket", attributes...)
}

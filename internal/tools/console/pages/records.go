package pages

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/position"
	"github.com/partita-log/partita/internal/tools/records"
)

var pageLimits = records.PageLimits{
	Records: pageRows, HeldBytes: 16 << 20, FetchBytes: 256 << 10, Fetches: 256, FetchedBytes: 64 << 20,
	Time: 5 * time.Second,
}

// mistake is a problem with what a visitor has typed or asked for, which is shown beside the form.
type mistake string

func (m mistake) Error() string { return string(m) }

// beside returns a mistake's text, and passes any other error on.
func beside(err error) (string, error) {
	if m, ok := errors.AsType[mistake](err); ok {
		return string(m), nil
	}
	return "", err
}

// openLog is one partition, with its offsets as of now.
type openLog struct {
	topic *admin.Topic
	*admin.Partition
}

// readLog hands the partition that the visit names to read. If retention overtakes that, it has another try.
func (v *visit) readLog(r *admin.Reader, t *admin.Topic, read func(openLog) error) (err error) {
	asked := cmp.Or(strings.TrimSpace(v.FormValue("partition")), "0")
	number, err := strconv.ParseUint(asked, 10, 31)
	p := r.Partition(t.Name, int32(number))
	if err != nil || p == nil {
		return mistake(fmt.Sprintf("There is no partition %.20q. Give a number from 0 to %d.", asked,
			len(t.Partitions)-1))
	}
	defer v.noteGaps(r.Snapshot)
	for range 2 {
		p.Log = nil
		r.ReadOffsets(v.Context(), &admin.Topic{Name: t.Name, Partitions: []*admin.Partition{p}})
		if p.Log == nil {
			return mistake(fmt.Sprintf("No leader answers for partition %d, so it cannot be read.", p.Number))
		}
		err = read(openLog{t, p})
		if errors.Is(err, records.ErrWithheld) || errors.Is(err, records.ErrLoading) {
			return mistake(fmt.Sprintf("Partition %d cannot be read for now: %v.", p.Number, err))
		} else if !errors.Is(err, kerr.OffsetOutOfRange) {
			break
		}
	}
	return err
}

// absence says why no record has an offset. The page is that from the offset.
func (l openLog) absence(offset kafka.Offset, page *records.Page) string {
	switch {
	case offset < l.Log.Start:
		return fmt.Sprintf("Offset %d has been deleted: the partition now starts at %d.", offset, l.Log.Start)
	case offset >= l.Log.End:
		return fmt.Sprintf("Offset %d has not been written yet: the next record will have %d.", offset, l.Log.End)
	case offset >= l.Log.Stable:
		return fmt.Sprintf("Offset %d cannot be shown until the transaction that is open from %d has ended.", offset,
			l.Log.Stable)
	case page.AtMarker:
		return fmt.Sprintf("Offset %d is no record, but the marker that ends a transaction.", offset)
	}
	return fmt.Sprintf("Offset %d is gone, as when compaction has removed its record.", offset)
}

type recordsView struct {
	Head                    topicHead
	AskedPartition, AskedAt string
	Problem                 string
	*admin.Partition
	Table        *recordTable // the newest first
	Page         *records.Page
	Remark       string // on the offset or the time that was asked for
	Older, Newer *kafka.Offset
}

// LastPartition bounds the form's field.
func (r recordsView) LastPartition() int { return r.Head.Partitions - 1 }

// Last is the last offset that the page covers.
func (r recordsView) Last() kafka.Offset { return r.Page.To - 1 }

func (b *browsing) recordsPage(v *visit) (any, error) {
	r, t, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := &recordsView{
		Head: head, AskedPartition: cmp.Or(strings.TrimSpace(v.FormValue("partition")), "0"),
		AskedAt: strings.TrimSpace(v.FormValue("offset")), Table: b.newTable(listed),
	}
	view.Problem, err = beside(v.readLog(r, t, func(l openLog) error { return view.read(v, l) }))
	return view, err
}

func (r *recordsView) read(v *visit, l openLog) (err error) {
	pager, marked := v.source.Pager(l.topic, l.Partition, pageLimits), kafka.NoOffset
	if r.AskedAt == "" {
		r.Page, err = turn(v, pager)
	} else {
		marked, err = r.jump(v, l, pager)
	}
	if err != nil {
		return err
	}
	r.Partition = l.Partition
	for _, record := range slices.Backward(r.Page.Records) {
		r.Table.add(record)
		r.Table.Rows[len(r.Table.Rows)-1].Asked = record.Offset == marked
	}
	r.Table.decode(v.Context())
	if r.Page.From > pager.Start {
		r.Older = &r.Page.From
	}
	if r.Page.To < pager.End {
		r.Newer = &r.Page.To
	}
	return nil
}

// turn follows the links between pages. Without one it returns the newest.
func turn(v *visit, pager records.Pager) (*records.Page, error) {
	read, asked := pager.Before, cmp.Or(v.FormValue("before"), fmt.Sprint(pager.End))
	if from := v.FormValue("from"); from != "" {
		read, asked = pager.From, from
	}
	offset, err := parseOffset(asked)
	if err != nil {
		return nil, err
	}
	return read(v.Context(), offset)
}

func parseOffset(text string) (kafka.Offset, error) {
	offset, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0, mistake(fmt.Sprintf("%.30q is not an offset. Give a whole number.", text))
	}
	return kafka.Offset(offset), nil
}

// jump reads the page from the place that the visitor has asked for, or the newest if that is past every record.
// It returns the offset to mark.
func (r *recordsView) jump(v *visit, l openLog, pager records.Pager) (marked kafka.Offset, err error) {
	place, err := position.Parse(r.AskedAt, time.Now().UTC())
	if err != nil {
		return 0, mistake(sentence(err))
	}
	marks := position.Landmarks{Start: pager.Start, End: pager.End}
	if place.Kind == position.AtTime {
		marks.AtTime, err = v.source.OffsetAt(v.Context(), l.topic, l.Partition, place.Time)
		if err != nil {
			return 0, err
		}
	}
	offset := place.Resolve(marks)
	if place.Kind == position.Exact {
		offset = kafka.Offset(place.N)
	}
	r.Page, err = pager.From(v.Context(), offset)
	if err != nil {
		return 0, err
	}
	found := len(r.Page.Records) > 0
	switch when := place.Time.UTC().Format("2006-01-02 15:04:05.999 UTC"); {
	case place.Kind == position.AtTime && found:
		offset = r.Page.Records[0].Offset
		r.Remark = fmt.Sprintf("The first record at or after %s is marked. It has offset %d.", when, offset)
	case place.Kind == position.AtTime:
		r.Remark = fmt.Sprintf("No record is from %s or later.", when)
	case place.Kind == position.Exact && found && r.Page.Records[0].Offset == offset:
		r.Remark = fmt.Sprintf("Offset %d is marked.", offset)
	case place.Kind == position.Exact:
		r.Remark = l.absence(offset, r.Page)
	default:
		offset = kafka.NoOffset
	}
	if !found && !r.Page.Spent {
		r.Page, err = pager.Before(v.Context(), pager.End)
	}
	return offset, err
}

// sentence makes an error's text stand alone.
func sentence(err error) string {
	text := fmt.Sprintf("%.500s", err)
	return strings.ToUpper(text[:1]) + strings.TrimSuffix(text[1:], ".") + "."
}

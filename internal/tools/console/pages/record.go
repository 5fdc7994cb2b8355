package pages

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/partita-log/partita/internal/tools/records"
)

// whole has room for any record that a broker takes by default. A larger one can be downloaded.
var whole = portion{keyBytes: 2 << 20, valueBytes: 2 << 20, headers: 1000, headerBytes: maxWholeHeaderBytes}

// maxWholeHeaderBytes is shared by a record's headers.
const maxWholeHeaderBytes = 2 << 20

type recordView struct {
	Head                 topicHead
	Problem              string
	Record               *recordRow
	KeyBytes, ValueBytes int
}

// download is a view that is sent as a file.
type download struct {
	name string
	data []byte
}

func (d download) send(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=%q", d.name))
	w.Header().Set("Content-Length", fmt.Sprint(len(d.data)))
	_, _ = w.Write(d.data) // a browser that has left needs no file
}

func (b *browsing) recordPage(v *visit) (any, error) {
	r, t, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	var record *records.Record
	view := recordView{Head: head}
	view.Head.Tab = "records"
	view.Problem, err = beside(v.readLog(r, t, func(l openLog) (err error) {
		record, err = readRecord(v, l)
		return err
	}))
	if record == nil {
		return view, err
	}
	field := v.FormValue("download")
	if data, known := map[string][]byte{"key": record.Key, "value": record.Value}[field]; known {
		return download{fmt.Sprintf("%s-%d-%d.%s", t.Name, record.Partition, record.Offset, field), data}, nil
	}
	table := b.newTable(wholeOf(record))
	table.add(record)
	table.decode(v.Context())
	view.Record, view.KeyBytes, view.ValueBytes = table.Rows[0], len(record.Key), len(record.Value)
	return view, nil
}

// wholeOf cuts a record's headers only if they are too large together.
func wholeOf(record *records.Record) portion {
	p, size := whole, 0
	for _, h := range record.Headers {
		size += len(h.Name) + len(h.Value)
	}
	if size > maxWholeHeaderBytes {
		p.headerBytes = maxWholeHeaderBytes / min(len(record.Headers), p.headers)
	}
	return p
}

func readRecord(v *visit, l openLog) (*records.Record, error) {
	offset, err := parseOffset(strings.TrimSpace(v.FormValue("offset")))
	if err != nil {
		return nil, err
	}
	// Without a budget, a page makes one fetch.
	page, err := v.source.Pager(l.topic, l.Partition, records.PageLimits{Records: 1, FetchBytes: 1}).
		From(v.Context(), offset)
	if err != nil {
		return nil, err
	}
	if len(page.Records) == 0 || page.Records[0].Offset != offset {
		return nil, mistake(l.absence(offset, page))
	}
	return page.Records[0], nil
}

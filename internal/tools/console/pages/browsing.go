package pages

import (
	"net/http"
)

const (
	// maxScanning is below maxWorking, so that searches, tails and whole records leave the other pages a turn.
	maxScanning = maxWorking - 1
	// maxFormBytes has room for an offset in each of 200,000 partitions.
	maxFormBytes = 6 << 20
)

// browsing serves the pages that show records.
type browsing struct {
	*console
	scanning chan struct{} // holds a token for each that is under way
	tails    tails
}

func (c *console) routeRecords(mux *http.ServeMux) {
	b := &browsing{console: c, scanning: make(chan struct{}, maxScanning)}
	route := func(method, name string, load func(*visit) (any, error), serve func(*visit) error) {
		mux.Handle(method+" /topics/{topic}/"+name, c.admit(page{name: name, section: "Topics", load: load}, serve))
	}
	route("GET", "records", b.recordsPage, c.show)
	route("GET", "key", b.keyPage, c.show)
	route("GET", "record", b.recordPage, b.scan)
	// Where to go on from may not fit in an address, so it is posted.
	route("GET", "search", b.searchPage, b.scan)
	route("POST", "search", b.searchPage, b.scan)
	route("GET", "tail", b.tailPage, b.scan)
	route("POST", "tail", b.tailPage, b.poll)
}

func (b *browsing) newTable(p portion) *recordTable {
	return &recordTable{portion: p, registry: b.Registry}
}

// receiveForm reads a posted form, but only a known visitor's.
func (b *browsing) receiveForm(v *visit) (known bool, err error) {
	if known, err := b.letIn(v); !known {
		return false, err
	}
	v.Body = http.MaxBytesReader(v.w, v.Body, maxFormBytes)
	if err := v.ParseForm(); err != nil {
		return false, &problem{http.StatusBadRequest, "The form cannot be read", sentence(err)}
	}
	return true, nil
}

// scan is show for a page that may read much, or be large.
func (b *browsing) scan(v *visit) error {
	if known, err := b.receiveForm(v); !known {
		return err
	}
	return b.scanInTurn(v)
}

func (b *browsing) scanInTurn(v *visit) error {
	select {
	case b.scanning <- struct{}{}:
		defer func() { <-b.scanning }()
	case <-v.Context().Done():
		return errBusy
	}
	view, err := b.load(v)
	if err != nil {
		return err
	}
	if file, ok := view.(download); ok {
		file.send(v.w)
		return nil
	}
	return b.render(v, http.StatusOK, view)
}

package replica

import "iter"

const handlesPerPage = 32

// handleTable maps the handles of one stream to what they name. A follower gives them out in order, so pages of
// neighbours take a third of the room that a map would. The zero value is empty.
type handleTable[T any] struct {
	pages map[handle]*[handlesPerPage]*T
	count int
}

// get returns nil for a handle that names nothing.
func (t *handleTable[T]) get(h handle) *T {
	if page := t.pages[h/handlesPerPage]; page != nil {
		return page[h%handlesPerPage]
	}
	return nil
}

// add takes a handle that names nothing.
func (t *handleTable[T]) add(h handle, value *T) {
	if t.pages == nil {
		t.pages = map[handle]*[handlesPerPage]*T{}
	}
	page := t.pages[h/handlesPerPage]
	if page == nil {
		page = new([handlesPerPage]*T)
		t.pages[h/handlesPerPage] = page
	}
	page[h%handlesPerPage] = value
	t.count++
}

func (t *handleTable[T]) remove(h handle) {
	if t.get(h) == nil {
		return
	}
	page := t.pages[h/handlesPerPage]
	page[h%handlesPerPage] = nil
	t.count--
	if *page == [handlesPerPage]*T{} {
		delete(t.pages, h/handlesPerPage)
	}
}

func (t *handleTable[T]) values() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, page := range t.pages {
			for _, value := range page {
				if value != nil && !yield(value) {
					return
				}
			}
		}
	}
}

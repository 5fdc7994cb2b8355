package disk

// Extent is a range of a file, not yet read. It pins nothing, so reading it
// fails if the file has been removed in the meantime. The zero Extent is empty.
type Extent struct {
	Cache    *Cache
	Name     string
	Position int64
	Length   int
}

// Bytes reads the whole extent.
func (e Extent) Bytes() ([]byte, error) {
	if e.Length == 0 {
		return nil, nil
	}
	data := make([]byte, e.Length)
	return data, e.Cache.ReadAt(e.Name, data, e.Position)
}

package table

import (
	"encoding/binary"
	"hash/crc32"
	"io"
)

// A file is a body, which is a LevelDB table, and then a trailer. LevelDB leaves its footer without a checksum, and
// its reader allocates whatever the footer says. So the trailer ends in a checksum of the footer, its own fields
// and the table's ID.
const (
	footerBytes  = 48
	trailerBytes = 8 + 8 + 4 + crc32.Size
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type trailer struct {
	rows, tombstones int64  // the rows include the tombstones
	bodyChecksum     uint32 // for Verify
}

func (t trailer) encode(id ID, footer []byte) []byte {
	data := binary.BigEndian.AppendUint64(nil, uint64(t.rows))
	data = binary.BigEndian.AppendUint64(data, uint64(t.tombstones))
	data = binary.BigEndian.AppendUint32(data, t.bodyChecksum)
	sum := crc32.Checksum(footer, castagnoli)
	sum = crc32.Update(sum, castagnoli, data)
	sum = crc32.Update(sum, castagnoli, binary.BigEndian.AppendUint32(nil, uint32(id)))
	return binary.BigEndian.AppendUint32(data, sum)
}

func readTrailer(file io.ReaderAt, info Info) (trailer, error) {
	end := make([]byte, footerBytes+trailerBytes)
	if info.Bytes < int64(len(end)) {
		return trailer{}, io.ErrUnexpectedEOF
	}
	if _, err := file.ReadAt(end, info.Bytes-int64(len(end))); err != nil {
		return trailer{}, err
	}
	footer, data := end[:footerBytes], end[footerBytes:]
	t := trailer{
		rows:         int64(binary.BigEndian.Uint64(data)),
		tombstones:   int64(binary.BigEndian.Uint64(data[8:])),
		bodyChecksum: binary.BigEndian.Uint32(data[16:]),
	}
	if string(t.encode(info.ID, footer)) != string(data) {
		return trailer{}, errChecksum
	}
	return t, nil
}

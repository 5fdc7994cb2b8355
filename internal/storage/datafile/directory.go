package datafile

import (
	"errors"
	"io"

	"github.com/partita-log/partita/internal/base/envelope"
	"github.com/partita-log/partita/internal/kafka"
)

const (
	// ListingBytes is the size of one extent's entry in a directory.
	ListingBytes = OwnerBytes + 8 + 4 + 4 + 2

	kindFooter envelope.Kind = 1
	// A footer is an envelope around the file's id, and the directory's position and checksum.
	footerBytes = 2 + 12 + 4
)

var errNoDirectory = errors.New("the file does not end in an intact directory")

// Listing is a directory's entry for one extent, as it was written. Its owner may since have let go of any part of it.
type Listing struct {
	Owner Owner
	Base  kafka.Offset // of the index
	Index IndexRef
}

func (l *Listing) appendTo(dst []byte) []byte {
	dst = append(dst, l.Owner[:]...)
	dst = be.AppendUint64(dst, uint64(l.Base))
	dst = be.AppendUint32(dst, l.Index.Position)
	dst = be.AppendUint32(dst, l.Index.Sum)
	return be.AppendUint16(dst, l.Index.Batches)
}

func parseListing(data []byte) Listing {
	rest := data[OwnerBytes:]
	return Listing{
		Owner: Owner(data),
		Base:  kafka.Offset(be.Uint64(rest)),
		Index: IndexRef{Position: be.Uint32(rest[8:]), Sum: be.Uint32(rest[12:]), Batches: be.Uint16(rest[16:])},
	}
}

func sealFooter(id ID, directoryAt uint32, directory []byte) []byte {
	body := be.AppendUint32(nil, uint32(id))
	body = be.AppendUint32(body, directoryAt)
	body = be.AppendUint32(body, envelope.Checksum(directory))
	return envelope.Seal(kindFooter, 0, body)
}

// readDirectory reads the end of a finished file.
func readDirectory(f io.ReaderAt, size int64, id ID) ([]Listing, error) {
	footerAt := size - footerBytes
	if footerAt < 0 {
		return nil, Malformed{errNoDirectory}
	}
	footer := make([]byte, footerBytes)
	if err := readFull(f, footer, footerAt); err != nil {
		return nil, err
	}
	body, err := envelope.OpenAs(kindFooter, 0, footer)
	if err != nil || ID(be.Uint32(body)) != id {
		return nil, Malformed{errNoDirectory}
	}
	directoryAt := int64(be.Uint32(body[4:]))
	if directoryAt > footerAt || (footerAt-directoryAt)%ListingBytes != 0 {
		return nil, Malformed{errNoDirectory}
	}
	directory := make([]byte, footerAt-directoryAt)
	if err := readFull(f, directory, directoryAt); err != nil {
		return nil, err
	}
	if envelope.Checksum(directory) != be.Uint32(body[8:]) {
		return nil, Malformed{errNoDirectory}
	}
	listings := make([]Listing, len(directory)/ListingBytes)
	for i := range listings {
		listings[i] = parseListing(directory[i*ListingBytes:])
	}
	return listings, nil
}

package tools

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
)

const (
	minLineBytes = 32
	maxLineBytes = 100_000
	// linesPerKey makes a key's records rare, and spreads them over the whole input.
	linesPerKey = 10
	wantedKey   = "k000000007"
	separator   = ":"
)

// digest stands for some lines in any order, since each tool interleaves partitions in its own way.
type digest struct{ lines, sum uint64 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (d *digest) add(line []byte) {
	d.lines++
	d.sum += uint64(crc32.Checksum(line, castagnoli))
}

func digestOf(output io.Reader) (d digest, err error) {
	lines := bufio.NewScanner(output)
	lines.Buffer(make([]byte, 1<<20), 1<<20)
	for lines.Scan() {
		d.add(lines.Bytes())
	}
	return d, lines.Err()
}

func (d digest) check(want digest) error {
	switch {
	case d.lines != want.lines:
		return fmt.Errorf("saw %d records instead of %d", d.lines, want.lines)
	case d.sum != want.sum:
		return errors.New("saw other records than those of the input")
	}
	return nil
}

// input is a file of distinct lines, each a key, the separator and a value.
type input struct {
	path        string
	all, wanted digest // the latter of wantedKey's lines
}

func writeInput(path string, totalBytes, lineBytes int) (in input, err error) {
	file, err := os.Create(path)
	if err != nil {
		return in, err
	}
	in.path = path
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	text := base64.StdEncoding.AppendEncode(nil, noise)
	writer, count := bufio.NewWriterSize(file, 1<<20), totalBytes/lineBytes
	var line []byte
	for n := range count {
		line = fmt.Appendf(line[:0], "k%09d%s%d-", n%max(count/linesPerKey, linesPerKey), separator, n)
		line = append(line, text[n*131%len(noise):][:lineBytes-1-len(line)]...)
		in.all.add(line)
		if bytes.HasPrefix(line, []byte(wantedKey)) {
			in.wanted.add(line)
		}
		_, _ = writer.Write(append(line, '\n')) // Flush reports it
	}
	return in, errors.Join(writer.Flush(), file.Close())
}

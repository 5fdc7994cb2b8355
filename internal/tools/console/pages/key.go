package pages

import (
	"encoding/hex"
	"encoding/json"
	"strings"

	"github.com/partita-log/partita/internal/kafka/partitioner"
	"github.com/partita-log/partita/internal/tools/records"
)

type keyView struct {
	Head    topicHead
	Key     string
	Hex     bool
	Problem string
	Search  string // the text by which a search finds the key
	// MayBeDecoded is set if the text may be what the registry made of other bytes.
	MayBeDecoded bool
	// Readings has each key that the text may stand for, and that clients hash.
	Readings []keyReading
}

type keyReading struct {
	Key  shown
	Size int
	Rows []hashRow
}

type hashRow struct {
	partitioner.Hash
	Partition int32
	Differs   bool // from the first row's
}

func (b *browsing) keyPage(v *visit) (any, error) {
	_, _, head, err := v.readTopic()
	if err != nil {
		return nil, err
	}
	view := keyView{Head: head, Key: v.FormValue("key"), Hex: v.FormValue("hex") != ""}
	view.Search = view.Key
	view.MayBeDecoded = b.Registry != nil && !view.Hex && json.Valid([]byte(view.Key))
	typed := readKey(view.Key)
	if view.Hex {
		keys, err := records.ParseKey(strings.TrimPrefix(strings.TrimSpace(view.Key), "0x"), records.Hex)
		if err != nil {
			view.Problem = sentence(err)
			return view, nil
		}
		typed, view.Search = typedKey{keys: keys}, "0x"+hex.EncodeToString(keys[0])
	}
	if typed.fingerprint != "" {
		view.Problem = "A hash needs all of a key's bytes, and that text has only their fingerprint."
		return view, nil
	}
	for _, key := range typed.keys {
		if len(key) > 0 {
			view.Readings = append(view.Readings, hashKey(key, head.Active))
		}
	}
	return view, nil
}

func hashKey(key []byte, partitions int) keyReading {
	reading := keyReading{Key: showKey(key, readFrame(key), listedKeyBytes), Size: len(key)}
	for hash := range partitioner.All.Hashes() {
		partition := hash.Partition(key, int32(partitions))
		reading.Rows = append(reading.Rows, hashRow{
			hash, partition, len(reading.Rows) > 0 && partition != reading.Rows[0].Partition,
		})
	}
	return reading
}

package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/group/assignor"
	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/metadata"
)

var partition = kafka.TopicPartition{Topic: "t", Partition: 3}

// layouts pins the stored bytes, which every later release must read.
var layouts = map[string]struct {
	entry      Entry
	key, value string
}{
	"commit": {
		Commit{"g", partition, &Position{TopicID: kafka.TopicID{15: 9}, Offset: 5, LeaderEpoch: 2, Metadata: "m", CommittedAt: 7, ExpiresAt: kafka.NoTimestamp}},
		"0001 000167 000174 00000003",
		"0004 0000000000000005 00000002 026d 0000000000000007 01 00 10 00000000000000000000000000000009",
	},
	"commit with its own expiry": {
		Commit{"g", partition, &Position{TopicID: kafka.TopicID{15: 9}, Offset: 5, LeaderEpoch: kafka.NoEpoch, CommittedAt: 7, ExpiresAt: 8}},
		"0001 000167 000174 00000003",
		"0004 0000000000000005 ffffffff 01 0000000000000007 02 00 10 00000000000000000000000000000009 a19c01 08 0000000000000008",
	},
	"removed commit": {Commit{"g", partition, nil}, "0001 000167 000174 00000003", ""},
	"stable group": {
		Group{"g", &Membership{
			ProtocolType: "c", Generation: 4, Protocol: "r", Leader: "a", Since: 7,
			Members: []Member{{
				ID: "a", InstanceID: new("i"), ClientID: "k", ClientHost: "h",
				RebalanceTimeout: 2 * time.Millisecond, SessionTimeout: time.Millisecond, Subscription: []byte{0xaa}, Assignment: []byte{0xbb},
			}},
			FirstUse: map[kafka.TopicID]metadata.Index{{15: 2}: 6, {15: 1}: 5},
		}},
		"0002 000167",
		"0004 0263 00000004 0272 0261 0000000000000007 02 0261 0269 026b 0268 00000002 00000001 02aa 02bb 00" +
			"01 a09c01 30 00000000000000000000000000000001 0000000000000005 00000000000000000000000000000002 0000000000000006",
	},
	"empty group": {
		Group{"g", &Membership{Since: 7, FirstUse: map[kafka.TopicID]metadata.Index{}}},
		"0002 000167",
		"0004 01 00000000 00 00 0000000000000007 01 00",
	},
	"group epoch":  {GroupEpoch{"g", &Epoch{Number: 4, Digest: 9}}, "0003 000167", "0000 00000004 01 00 08 0000000000000009"},
	"target epoch": {TargetEpoch{"g", new(Generation(4))}, "0006 000167", "0000 00000004 00"},
	"plain profile": {
		MemberProfile{MemberKey{"g", "a"}, &Profile{Topics: []string{"t"}, RebalanceTimeout: 2 * time.Millisecond}},
		"0005 000167 000161",
		"0000 00 00 01 01 02 0274 00 00000002 00 00",
	},
	"full profile": {
		MemberProfile{MemberKey{"g", "a"}, &Profile{
			InstanceID: "i", Rack: "r", ClientID: "k", ClientHost: "h", Regex: ".", Denied: []string{"u"}, Assignor: "s",
		}},
		"0005 000167 000161",
		"0000 0269 0272 026b 0268 01 022e 00000000 0273 01 a29c01 03 02 0275",
	},
	"target": {
		MemberTarget{MemberKey{"g", "a"}, &assignor.Assignment{{15: 9}: {1, 3}}},
		"0007 000167 000161",
		"0000 02 00000000000000000000000000000009 03 00000001 00000003 00 00",
	},
	"progress": {
		MemberProgress{MemberKey{"g", "a"}, &Progress{Epoch: 4, Previous: 3, Stage: Revoking, Assigned: Grants{}, Revoked: Grants{{15: 9}: {{1, 2}}}}},
		"0008 000167 000161",
		"0000 00000004 00000003 01 01 02 00000000000000000000000000000009 02 00000001 01 00 05 02 00000002 00",
	},
	"removed progress": {MemberProgress{MemberKey{"g", "a"}, nil}, "0008 000167 000161", ""},
	"removed group":    {Group{"g", nil}, "0002 000167", ""},
}

func fromHex(t testing.TB, text string) []byte {
	t.Helper()
	if text == "" {
		return nil
	}
	raw, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

func TestLayouts(t *testing.T) {
	for name, layout := range layouts {
		t.Run(name, func(t *testing.T) {
			raw := Raw{Key: fromHex(t, layout.key), Value: fromHex(t, layout.value)}
			if got := layout.entry.Encode(); !reflect.DeepEqual(got, raw) {
				t.Errorf("encoded as %v, want %v", got, raw)
			}
			if commit, ok := layout.entry.(Commit); ok && commit.Size() < len(raw.Key)+len(raw.Value) {
				t.Errorf("Size is %d, below the encoding's %d", commit.Size(), len(raw.Key)+len(raw.Value))
			}
			got, err := Decode(raw)
			clear(raw.Key)
			clear(raw.Value)
			if err != nil || !reflect.DeepEqual(got, layout.entry) {
				t.Errorf("decoded as %+v, %v", got, err)
			}
		})
	}
}

func TestDecodeRefusesWhatItDoesNotKnow(t *testing.T) {
	commit := layouts["commit"].entry.Encode()
	for name, raw := range map[string]Raw{
		"key kind":      {Key: fromHex(t, "000a 000167")},
		"value version": {Key: commit.Key, Value: append([]byte{0, 5}, commit.Value[2:]...)},
	} {
		if _, err := Decode(raw); !errors.Is(err, ErrUnknownFormat) {
			t.Errorf("unknown %s: got %v", name, err)
		}
	}
}

func TestDecodeRefusesDamage(t *testing.T) {
	for name, layout := range layouts {
		raw := layout.entry.Encode()
		for n := range len(raw.Key) {
			if _, err := Decode(Raw{Key: raw.Key[:n], Value: raw.Value}); err == nil {
				t.Errorf("%s: accepted %d bytes of the key", name, n)
			}
		}
		for n := range len(raw.Value) {
			if _, err := Decode(Raw{Key: raw.Key, Value: raw.Value[:n]}); err == nil {
				t.Errorf("%s: accepted %d bytes of the value", name, n)
			}
		}
	}
	leaderless := Group{"g", &Membership{Leader: "b", Members: []Member{{ID: "a"}}}}
	if _, err := Decode(leaderless.Encode()); err == nil {
		t.Error("accepted a leader that is not a member")
	}
}

func FuzzDecode(f *testing.F) {
	for _, layout := range layouts {
		f.Add(fromHex(f, layout.key), fromHex(f, layout.value))
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		entry, err := Decode(Raw{Key: key, Value: value})
		if err != nil {
			return
		}
		first := entry.Encode()
		again, err := Decode(first)
		if err != nil {
			t.Fatalf("cannot read back %+v: %v", entry, err)
		}
		if second := again.Encode(); !bytes.Equal(first.Key, second.Key) || !bytes.Equal(first.Value, second.Value) {
			t.Fatalf("%v became %v", first, second)
		}
	})
}

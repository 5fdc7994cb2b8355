package partitioner

import (
	"hash/fnv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

// The partitions, of 12 and of 24, are those that the real clients chose.
func TestPartitionsMatchTheClients(t *testing.T) {
	for _, test := range []struct {
		key      string
		unmasked uint32
		want     [5][2]int32 // by Hash
	}{
		{"a", 0xa2d0b27c, [5][2]int32{{4, 4}, {3, 3}, {0, 12}, {7, 7}, {8, 20}}},
		{"ab", 0x12d8262a, [5][2]int32{{2, 2}, {5, 5}, {6, 18}, {11, 11}, {6, 18}}},
		{"abc", 0x1c94221b, [5][2]int32{{3, 3}, {6, 18}, {11, 11}, {11, 11}, {11, 11}}},
		{"abcd", 0xb11ab5f4, [5][2]int32{{8, 20}, {1, 1}, {3, 3}, {0, 0}, {5, 5}}},
		{"user-1", 0x53b136cc, [5][2]int32{{8, 20}, {8, 20}, {0, 12}, {7, 7}, {8, 20}}},
		{"user-2", 0xeca12be0, [5][2]int32{{8, 8}, {10, 22}, {3, 3}, {3, 15}, {5, 5}}},
		{"order-12345", 0x97d969a9, [5][2]int32{{1, 1}, {7, 19}, {1, 13}, {8, 8}, {1, 13}}},
		{"héllo", 0x24a0a9ca, [5][2]int32{{6, 18}, {2, 14}, {0, 0}, {11, 23}, {0, 0}}},
	} {
		key := []byte(test.key)
		for i, want := range test.want {
			h := Hash(i)
			if got := [2]int32{h.Partition(key, 12), h.Partition(key, 24)}; got != want {
				t.Errorf("%s sends %q to %v, want %v", h, key, got, want)
			}
		}
		if got := Murmur2Unmasked.Sum(key); got != test.unmasked {
			t.Errorf("murmur2 of %q is %x, want %x", key, got, test.unmasked)
		}
	}
}

// The sums are those of kafkajs 2.2.4.
func TestKafkaJSLegacySums(t *testing.T) {
	for key, want := range map[string]uint32{
		"": 275646684, "a": 1337597815, "abcde": 1468550417, "abcdef": 1879373000, "abcdefg": 260317322,
		"héllo wörld, a long key ÿÿÿÿ": 1593176554, "\xff\xfe\xfd\xfc\xfb\xfa\xf9\xf8\xf7\xf6\xf5": 2112403408,
	} {
		if got := KafkaJSLegacy.Sum([]byte(key)); got != want {
			t.Errorf("sum of %q is %d, want %d", key, got, want)
		}
	}
}

func TestAnyKeyGoesWhereFranzGoSendsIt(t *testing.T) {
	fnv32a := func(key []byte) uint32 {
		sum := fnv.New32a()
		sum.Write(key)
		return sum.Sum32()
	}
	hashers := map[Hash]kgo.PartitionerHasher{
		Murmur2: nil, FNV1a: kgo.SaramaCompatHasher(fnv32a), FNV1aMasked: kgo.KafkaHasher(fnv32a),
	}
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "key")
		partitions := rapid.Int32Range(1, 100_000).Draw(t, "partitions")
		for h, hasher := range hashers {
			want := int32(kgo.StickyKeyPartitioner(hasher).ForTopic("t").Partition(&kgo.Record{Key: key},
				int(partitions)))
			if got := h.Partition(key, partitions); got != want || !All.Placing(key, want, partitions).Has(h) {
				t.Fatalf("%s chose %d, want %d", h, got, want)
			}
		}
	})
}

func TestCandidatesAreEliminated(t *testing.T) {
	set := All.Placing([]byte("abc"), 11, 12)
	if want := SetOf(FNV1a, KafkaJSLegacy, FNV1aMasked); set&^SetOf(Murmur2Unmasked) != want {
		t.Fatalf("after one key: %s, want %s", set, want)
	}
	set = set.Placing([]byte("abcd"), 3, 12)
	if set.String() != "fnv1a" || set.Len() != 1 {
		t.Fatalf("after two keys: %s, want fnv1a", set)
	}
	set = set.Placing([]byte("a"), 4, 12)
	if set.String() != "none" {
		t.Fatalf("after a key of another client: %s, want none", set)
	}
}

func TestIDs(t *testing.T) {
	if got, want := All.String(), "murmur2, crc32, fnv1a, kafkajs-legacy, fnv1a-masked, murmur2-unmasked"; got != want {
		t.Errorf("the hashes are %s, want %s", got, want)
	}
	for h := range All.Hashes() {
		if got, err := Parse(strings.ToUpper(h.String())); got != h || err != nil || h.Clients() == "" {
			t.Errorf("%s, used by %q, parses as %s, %v", h, h.Clients(), got, err)
		}
	}
	if _, err := Parse("md5"); err == nil {
		t.Error("md5 was accepted")
	}
}

func TestNothingIsAllocated(t *testing.T) {
	key := []byte("order-12345")
	if allocations := testing.AllocsPerRun(100, func() { All.Placing(key, 1, 12) }); allocations != 0 {
		t.Errorf("%v allocations for one key", allocations)
	}
}

// Placing returns those of the set that send key to partition in a topic of
// that many partitions. A wrong hash does so for one key in partitions, by chance.
func (s Set) Placing(key []byte, partition, partitions int32) Set {
	var placing Set
	for h := range s.Hashes() {
		if h.Partition(key, partitions) == partition {
			placing |= 1 << h
		}
	}
	return placing
}

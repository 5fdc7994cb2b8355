package partitioner

import (
	"encoding/binary"
	"hash/fnv"
)

const (
	murmurSeed       = 0x9747b28c
	murmurMultiplier = 0x5bd1e995
)

// murmur2 is the 32-bit MurmurHash2 with Kafka's seed.
func murmur2(key []byte) uint32 {
	sum := murmurSeed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		word := binary.LittleEndian.Uint32(key) * murmurMultiplier
		sum = sum*murmurMultiplier ^ (word^word>>24)*murmurMultiplier
	}
	if len(key) > 0 {
		sum = (sum ^ shortWord(key)) * murmurMultiplier
	}
	sum = (sum ^ sum>>13) * murmurMultiplier
	return sum ^ sum>>15
}

// roundedMurmur2 is what became of murmur2 in JavaScript's arithmetic. Each
// product is rounded to a float64 before it is cut to 32 bits, and a short last
// word is mixed in twice: as a whole word, and as the tail.
func roundedMurmur2(key []byte) uint32 {
	mixWord := func(sum, word uint32) uint32 {
		word = roundedProduct(word)
		return roundedProduct(sum) ^ roundedProduct(word^word>>24)
	}
	sum := murmurSeed ^ uint32(len(key))
	for ; len(key) >= 4; key = key[4:] {
		sum = mixWord(sum, binary.LittleEndian.Uint32(key))
	}
	if len(key) > 0 {
		tail := shortWord(key)
		sum = roundedProduct(mixWord(sum, tail) ^ tail)
	}
	sum = roundedProduct(sum ^ sum>>13)
	return sum ^ sum>>15
}

func roundedProduct(word uint32) uint32 {
	return uint32(int64(float64(int32(word)) * murmurMultiplier))
}

// shortWord reads fewer than four bytes as a little-endian number.
func shortWord(tail []byte) uint32 {
	var word [4]byte
	copy(word[:], tail)
	return binary.LittleEndian.Uint32(word[:])
}

func fnv1a(key []byte) uint32 {
	sum := fnv.New32a()
	sum.Write(key)
	return sum.Sum32()
}

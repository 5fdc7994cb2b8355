package log

import "math/bits"

// RetentionClass is equal for topics whose records live about equally long, so that a pack's die together.
// Zero is that of a journal file, which has all kinds.
type RetentionClass uint8

const (
	compactedClass RetentionClass = 1 + iota
	keptClass
	firstTimedClass
)

// Class returns that of the topic's records.
func (p *Config) Class() RetentionClass {
	switch {
	case p.Compact:
		return compactedClass
	case !p.Delete || p.RetentionMs < 0:
		return keptClass
	}
	return firstTimedClass + RetentionClass(bits.Len64(uint64(p.RetentionMs)))
}

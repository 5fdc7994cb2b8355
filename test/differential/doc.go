// Package differential sends the same requests to Partita and to Apache Kafka
// and compares the replies.
//
// A scenario is a function that talks to one broker through a session, which
// keeps a transcript. Each scenario runs against both brokers at every version
// of the APIs that it is about, and the transcripts must match. What cannot
// match, such as ids and addresses, is normalised in normalise_test.go. Every
// other difference must be in known_test.go and in docs/reference/compatibility.md.
package differential

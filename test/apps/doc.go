// Package apps runs Kafka Streams, Kafka Connect and MirrorMaker 2, unchanged, on a cluster of three nodes.
package apps

// Package tools tests Partita with the command-line tools that ship with Apache Kafka.
package tools

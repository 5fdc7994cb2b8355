// Package audit runs `partita doctor` against healthy and sick clusters of Partita and of Apache Kafka.
package audit

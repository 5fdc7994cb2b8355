// Partita is a Kafka-compatible broker, and a command-line client for it and for Apache Kafka.
package main

import (
	"os"

	"github.com/partita-log/partita/internal/tools/cli"
)

func main() { os.Exit(cli.Main()) }

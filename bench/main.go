// Command bench measures Partita beside Apache Kafka. Start it with bench/run.
//
// Without a subcommand it compares throughput and broker CPU time; table.go lists the
// rows and the brokers. `partitions` takes Partita, with very many partitions, through
// a restart and a crash. `failover` times how soon three nodes take writes after losing
// one, and `steady` checks that load alone causes no failover. `transactions` counts
// commits a second. Progress goes to standard error and results to standard output.
//
// `doctor` times an audit of 10,000 partitions.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

var subcommands = map[string]func(context.Context, []string) error{
	"partitions":   runPartitions,
	"failover":     runFailover,
	"transactions": runTransactions,
	"steady":       runSteady,
	"doctor":       runDoctor,
}

func run(ctx context.Context, args []string) error {
	if len(args) > 0 && subcommands[args[0]] != nil {
		return subcommands[args[0]](ctx, args[1:])
	}
	return runThroughput(ctx, args)
}

// commonFlags are those of every subcommand.
type commonFlags struct {
	*flag.FlagSet
	dir  string
	json bool
}

func newFlags(name, about string) *commonFlags {
	f := &commonFlags{FlagSet: flag.NewFlagSet(name, flag.ExitOnError)}
	// Unlike /tmp, /var/tmp is not kept in memory, where a sync would cost nothing.
	f.StringVar(&f.dir, "dir", "/var/tmp", "keep the brokers' data in a temporary folder of this `directory`")
	f.BoolVar(&f.json, "json", false, "print the results as JSON")
	f.Usage = func() {
		fmt.Fprintf(f.Output(), "Usage: %s [flags]\n\n%s\n\n", name, about)
		f.PrintDefaults()
	}
	return f
}

func (f *commonFlags) parse(args []string) error {
	if err := f.Parse(args); err != nil {
		return err
	}
	if f.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see %s --help", f.Arg(0), f.Name())
	}
	return nil
}

// workDir makes a folder that the caller removes, and returns its absolute path.
func (f *commonFlags) workDir() (string, error) {
	parent, err := filepath.Abs(f.dir)
	if err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "partita-bench-")
	if err != nil {
		return "", fmt.Errorf("%w; give --dir a directory that you can write to", err)
	}
	return dir, nil
}

// results print as text or as JSON.
type results interface{ WriteText(io.Writer) error }

func (f *commonFlags) print(r results) error {
	if !f.json {
		return r.WriteText(os.Stdout)
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

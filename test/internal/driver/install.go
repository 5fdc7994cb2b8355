package driver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
	"github.com/partita-log/partita/test/internal/raw"
)

// Install returns every client. Libraries go into the user's cache directory the first time.
func Install(t testing.TB) []Client {
	t.Helper()
	goDriver := filepath.Join(t.TempDir(), "godriver")
	harness.Must(t, run(t, "go", "build", "-C", source("godriver"), "-o", goDriver))
	return []Client{
		java(t),
		{Name: "librdkafka", Codecs: raw.Codecs, Tunable: true, command: program(nil, "sh", source("kcat.sh"))},
		{Name: "franz-go", Codecs: raw.Codecs, Tunable: true, command: program(nil, goDriver, "franz-go")},
		{Name: "sarama", Codecs: raw.Codecs, command: program(nil, goDriver, "sarama")},
		{Name: "kafka-go", Codecs: raw.Codecs, command: program(nil, goDriver, "kafka-go")},
		kafkajs(t),
		kafkaPython(t, "3"),
		kafkaPython(t, "2"),
	}
}

func java(t testing.TB) Client {
	jars, classes := harness.Jars(t), t.TempDir()
	harness.Must(t, run(t, "javac", "--release", "17", "-proc:none", "-cp", jars.Classpath(), "-d", classes, source("java/Driver.java")))
	return Client{Name: "java", Codecs: raw.Codecs, Tunable: true, command: func(ctx context.Context, args ...string) *exec.Cmd {
		return jars.Java(ctx, []string{classes}, "Driver", args...)
	}}
}

func kafkajs(t testing.TB) Client {
	manifest, err := os.ReadFile(source("node/package.json"))
	harness.Must(t, err)
	dir, err := broker.Cached("kafkajs", manifest, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "package.json"), manifest, 0o644); err != nil {
			return err
		}
		return run(t, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund")
	})
	harness.Must(t, err)
	env := []string{"NODE_PATH=" + filepath.Join(dir, "node_modules")}
	return Client{Name: "kafkajs", Codecs: []raw.Codec{raw.None, raw.Gzip}, command: program(env, "node", source("node/driver.js"))}
}

func kafkaPython(t testing.TB, major string) Client {
	name := "kafka-python-" + major
	files := []string{source("python/" + name + ".txt"), source("python/common.txt")}
	// The codecs are compiled for one version of Python.
	recipe, err := exec.CommandContext(t.Context(), "python3", "--version").Output()
	harness.Must(t, err)
	for _, file := range files {
		requirements, err := os.ReadFile(file)
		harness.Must(t, err)
		recipe = append(recipe, requirements...)
	}
	dir, err := broker.Cached(name, recipe, func(dir string) error {
		return run(t, "python3", "-m", "pip", "install", "--quiet", "--target", dir, "-r", files[0], "-r", files[1])
	})
	harness.Must(t, err)
	return Client{Name: name, Codecs: raw.Codecs, command: program([]string{"PYTHONPATH=" + dir}, "python3", source("python/driver.py"))}
}

func source(path string) string {
	return filepath.Join(broker.Repository(), "test", "internal", "driver", path)
}

func program(env []string, name string, leading ...string) func(context.Context, ...string) *exec.Cmd {
	return func(ctx context.Context, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, name, slices.Concat(leading, args)...)
		cmd.Env = append(os.Environ(), env...)
		return cmd
	}
}

func run(t testing.TB, name string, args ...string) error {
	cmd := exec.CommandContext(t.Context(), name, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w (test/run installs the programs that these tests need)\n%s", cmd, err, out)
	}
	return nil
}

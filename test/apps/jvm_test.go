package apps

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
)

const tailLines = 150

// fetchJars returns the jars that testdata/NAME.pom.xml lists.
func fetchJars(t *testing.T, name string) broker.Jars {
	pom, err := os.ReadFile(filepath.Join("testdata", name+".pom.xml"))
	testutil.Must(t, err)
	jars, err := broker.FetchPom(t.Context(), name, pom)
	testutil.Must(t, err)
	return jars
}

// jvm is a Java program that runs until it is stopped or the test ends.
type jvm struct {
	*broker.Process
	name  string
	log   string
	stdin io.Writer
}

// startJVM logs to a file that go test's -artifacts flag keeps.
func startJVM(t *testing.T, name string, jars broker.Jars, classes []string, class string, args ...string) *jvm {
	log, err := os.Create(filepath.Join(t.ArtifactDir(), name+".log"))
	testutil.Must(t, err)
	defer log.Close()
	cmd := jars.Java(t.Context(), classes, class, args...)
	// A JVM that is killed leaves behind the native libraries that it has unpacked.
	cmd.Args = slices.Insert(cmd.Args, slices.Index(cmd.Args, class), "-Xmx256m", "-Djava.io.tmpdir="+t.TempDir(),
		"-Dorg.apache.logging.log4j.level=WARN")
	cmd.Stdout, cmd.Stderr = log, log
	j := &jvm{name: name, log: log.Name()}
	j.stdin, err = cmd.StdinPipe()
	testutil.Must(t, err)
	j.Process, err = broker.Spawn(cmd)
	testutil.Must(t, err)
	t.Cleanup(func() {
		j.Kill()
		if t.Failed() {
			lines := strings.Split(j.output(t), "\n")
			t.Logf("end of the output of %s:\n%s", name, strings.Join(lines[max(0, len(lines)-tailLines):], "\n"))
		}
	})
	return j
}

func (j *jvm) output(t *testing.T) string {
	output, err := os.ReadFile(j.log)
	testutil.Must(t, err)
	return string(output)
}

// stop sends SIGTERM and waits for the shutdown hooks.
func (j *jvm) stop(t *testing.T) {
	t.Helper()
	testutil.Must(t, j.Signal(syscall.SIGTERM))
	select {
	case <-j.Done():
	case <-time.After(testutil.Patience):
		t.Fatalf("%s still runs %v after SIGTERM", j.name, testutil.Patience)
	}
}

// await is testutil.Eventually, but gives up as soon as one of the programs exits.
func await(t *testing.T, check func() error, running ...*jvm) {
	t.Helper()
	testutil.Eventually(t, func() error {
		for _, j := range running {
			select {
			case <-j.Done():
				t.Fatalf("%s exited by itself with status %d", j.name, j.ExitCode())
			default:
			}
		}
		return check()
	})
}

package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// SeaweedVersion is the release of SeaweedFS that serves as the S3 server.
const SeaweedVersion = "4.18"

// The S3 server's one bucket and one user.
const (
	S3Bucket    = "partita"
	S3AccessKey = "partita-test-access"
	S3SecretKey = "partita-test-secret"
)

// seaweedPorts are the flags of all that the server listens on. S3's own comes first, then the filer's.
var seaweedPorts = []string{
	"s3.port", "filer.port", "master.port", "volume.port",
	"s3.port.grpc", "filer.port.grpc", "master.port.grpc", "volume.port.grpc",
}

// S3 is a SeaweedFS server on loopback, running or not. It keeps its address and its objects across Kill and Start.
// Its methods must not be called concurrently.
type S3 struct {
	// Endpoint is the value for remote.storage.endpoint.
	Endpoint string
	// DataDir holds the server's data. Deleted objects stay in its files for a while.
	DataDir string
	// LogFile collects the output of every run.
	LogFile string

	argv    []string
	ports   []port
	process *Process // nil while stopped
}

// FetchSeaweed returns the weed command, which micromamba puts in the user's cache directory the first time.
// Without micromamba it must be on the PATH.
func FetchSeaweed(ctx context.Context) (string, error) {
	dir, err := Cached("seaweedfs-"+SeaweedVersion, []byte(runtime.GOOS+runtime.GOARCH), func(dir string) error {
		install := exec.CommandContext(ctx, "micromamba", "create", "-y", "-q", "-p", filepath.Join(dir, "env"),
			"--override-channels", "-c", "conda-forge", "seaweedfs="+SeaweedVersion)
		if out, err := install.CombinedOutput(); err != nil {
			return fmt.Errorf("get SeaweedFS %s from conda-forge: %w\n%s", SeaweedVersion, err, out)
		}
		return nil
	})
	if errors.Is(err, exec.ErrNotFound) {
		if weed, err := exec.LookPath("weed"); err == nil {
			return weed, nil
		}
		return "", fmt.Errorf("install micromamba, or put SeaweedFS %s's weed on the PATH", SeaweedVersion)
	}
	return filepath.Join(dir, "env", "bin", "weed"), err
}

// StartS3 starts a server with the empty bucket S3Bucket. Dir is created if missing, and the caller removes it.
// The start takes 16 s, nearly all of it idle, so tests should share one server and take a prefix each.
func StartS3(ctx context.Context, dir string) (*S3, error) {
	weed, err := FetchSeaweed(ctx)
	if err != nil {
		return nil, err
	}
	dir, err = filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &S3{DataDir: filepath.Join(dir, "data"), LogFile: filepath.Join(dir, "s3.log")}
	if err := s.prepare(weed); err != nil {
		s.Close()
		return nil, err
	}
	if err := s.Start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *S3) prepare(weed string) error {
	s.argv = []string{
		weed, "-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=4096",
		"-volume.max=100", "-volume.minFreeSpace=0", "-filer", "-filer.localSocket=filer.sock",
		"-s3", "-s3.config=users.json", "-s3.iam=false", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock",
	}
	for _, flag := range seaweedPorts {
		p, err := reservePort()
		if err != nil {
			return err
		}
		s.ports = append(s.ports, p)
		_, number, _ := net.SplitHostPort(p.addr)
		s.argv = append(s.argv, "-"+flag+"="+number)
	}
	s.Endpoint = "http://" + s.ports[0].addr
	if err := os.MkdirAll(s.DataDir, 0o755); err != nil {
		return err
	}
	// With the action Admin, a PUT would create a bucket that is missing.
	users := fmt.Sprintf(`{"identities": [{"name": "partita", "actions": ["Read", "Write", "List"],
		"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, S3AccessKey, S3SecretKey)
	return os.WriteFile(filepath.Join(s.DataDir, "users.json"), []byte(users), 0o600)
}

// Settings returns the broker settings that name a prefix in the bucket.
func (s *S3) Settings(prefix string) map[string]string {
	return map[string]string{
		"remote.storage.url": "s3://" + S3Bucket + "/" + prefix, "remote.storage.endpoint": s.Endpoint,
	}
}

// S3Environment returns the variables that give a process the server's credentials, and keep it from seeking others.
func S3Environment() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + S3AccessKey, "AWS_SECRET_ACCESS_KEY=" + S3SecretKey, "AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// S3Wrapper is an Options.Wrapper that runs a broker in S3Environment.
func S3Wrapper() []string { return append([]string{"env"}, S3Environment()...) }

// Start runs a stopped server on its data, and returns once it stores objects.
func (s *S3) Start(ctx context.Context) error {
	if s.process != nil {
		return fmt.Errorf("the S3 server at %s is already running", s.Endpoint)
	}
	log, err := os.OpenFile(s.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(s.argv[0], s.argv[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.DataDir, log, log
	// It gets none of the user's settings or keys. It adds one volume at a time, and not seven.
	cmd.Env = []string{"HOME=" + s.DataDir, "AWS_EC2_METADATA_DISABLED=true", "WEED_MASTER_VOLUME_GROWTH_COPY_1=1"}
	s.process, err = Spawn(cmd)
	if err != nil {
		return err
	}
	if err := s.process.await(ctx, s.probe); err != nil {
		s.Kill()
		return fmt.Errorf("start the S3 server at %s: %w\n%s", s.Endpoint, err, logTail(s.LogFile))
	}
	return nil
}

// probe writes and deletes a file in the bucket through the filer, which needs no signature and makes the bucket's
// folder. It writes twice: once this release has a volume, it holds back writes until it has run for 15 s.
func (s *S3) probe(ctx context.Context) error {
	file := "http://" + s.ports[1].addr + "/buckets/" + S3Bucket + "/.probe"
	for _, step := range []struct{ method, url, body string }{
		{http.MethodGet, s.Endpoint + "/status", ""},
		{http.MethodPut, file, "first"}, {http.MethodPut, file, "second"}, {http.MethodDelete, file, ""},
	} {
		if err := askOnce(ctx, step.method, step.url, step.body); err != nil {
			return err
		}
	}
	return nil
}

func askOnce(ctx context.Context, method, url, body string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Close = true
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s", method, url, reply.Status)
	}
	return nil
}

// Pid is the id of the server's process, or 0 while it is stopped.
func (s *S3) Pid() int {
	if s.process == nil {
		return 0
	}
	return s.process.Pid()
}

// Kill ends the server as `kill -9` does, and waits until it is gone.
func (s *S3) Kill() {
	if s.process != nil {
		s.process.Kill()
		s.process = nil
	}
}

// Pause freezes the server with SIGSTOP. Requests then get no answer, and may still be carried out after Resume.
func (s *S3) Pause() error { return s.signal(syscall.SIGSTOP) }

// Resume lets a paused server go on.
func (s *S3) Resume() error { return s.signal(syscall.SIGCONT) }

func (s *S3) signal(sig syscall.Signal) error {
	if s.process == nil {
		return fmt.Errorf("the S3 server at %s is not running", s.Endpoint)
	}
	return s.process.Signal(sig)
}

// Close kills the server and gives up its ports. Its directory stays.
func (s *S3) Close() {
	s.Kill()
	for i, p := range s.ports {
		if part, isGRPC := strings.CutSuffix(seaweedPorts[i], ".port.grpc"); isGRPC {
			_, number, _ := net.SplitHostPort(p.addr)
			os.Remove(fmt.Sprintf("/tmp/seaweedfs-%s-grpc-%s.sock", part, number)) // which no flag moves
		}
		p.release()
	}
	s.ports = nil
}

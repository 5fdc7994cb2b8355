package cli

import (
	"bytes"
	"context"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/server/auth/certs/certtest"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// These tests need no container engine. They give each container's own arguments and variables
// to serve's loader, and run the nodes in this process, on a network that maps their names to loopback.

type container struct {
	names  []string          // by which others reach it
	ports  map[string]string // the container's port for each address that is published
	args   []string
	env    map[string]string
	mounts []string
	probes []string // as PORT/PATH
}

func readDeployed(name string) []byte { return testutil.Get(os.ReadFile("../../../" + name)) }

func dockerfile(instruction string) string {
	lines := regexp.MustCompile(`(?m)^`+instruction+` (.*)$`).FindAllSubmatch(readDeployed("Dockerfile"), -1)
	return string(lines[len(lines)-1][1])
}

func TestDockerfile(t *testing.T) {
	c := container{
		names: []string{"partita"}, ports: map[string]string{"127.0.0.1:9092": "9092"},
		mounts: []string{dockerfile("VOLUME")}, probes: []string{"9080/readyz"},
	}
	if err := json.Unmarshal([]byte(dockerfile("CMD")), &c.args); err != nil {
		t.Fatal(err)
	}
	runContainers(t, []container{c}, "127.0.0.1:9092")
}

func TestComposeFile(t *testing.T) {
	var file struct {
		Services map[string]struct {
			Build                   string
			Command, Ports, Volumes []string
			Environment             map[string]string
		}
	}
	if err := yaml.Unmarshal(readDeployed("deploy/compose.yaml"), &file); err != nil {
		t.Fatal(err)
	}
	var containers []container
	for name, service := range file.Services {
		c := container{
			names: []string{name}, ports: map[string]string{}, args: service.Command, env: service.Environment,
			probes: []string{"9080/readyz"},
		}
		for _, port := range service.Ports {
			cut := strings.LastIndex(port, ":")
			c.ports[port[:cut]] = port[cut+1:]
		}
		for _, volume := range service.Volumes {
			c.mounts = append(c.mounts, strings.Split(volume, ":")[1])
		}
		if service.Build != "" {
			containers = append(containers, c)
		}
	}
	runContainers(t, containers, "127.0.0.1:9092", "partita-1:9092")
}

type podContainer struct {
	Args []string
	Env  []struct {
		Name      string
		ValueFrom struct{ FieldRef struct{ FieldPath string } }
	}
	Ports                         []podPort
	VolumeMounts                  []struct{ MountPath string }
	LivenessProbe, ReadinessProbe httpProbe
}

type podPort struct {
	Name          string
	ContainerPort int
}

type httpProbe struct{ HTTPGet struct{ Path, Port string } }

func TestStatefulSet(t *testing.T) {
	var set struct {
		Metadata struct{ Name string }
		Spec     struct {
			ServiceName string
			Replicas    int
			Template    struct {
				Spec struct{ Containers []podContainer }
			}
		}
	}
	documents := bytes.Split(readDeployed("deploy/kubernetes.yaml"), []byte("\n---\n"))
	var tree any
	if err := yaml.Unmarshal(documents[len(documents)-1], &tree); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(testutil.Get(json.Marshal(tree)), &set); err != nil { // which matches names in any case
		t.Fatal(err)
	}
	spec := set.Spec.Template.Spec.Containers[0]
	var containers []container
	for ordinal := range set.Spec.Replicas {
		pod := fmt.Sprint(set.Metadata.Name, "-", ordinal)
		host := pod + "." + set.Spec.ServiceName
		c := container{names: []string{host, host + ".shop.svc"}, args: slices.Clone(spec.Args)}
		fields := map[string]string{"metadata.name": pod, "metadata.namespace": "shop"}
		for _, variable := range spec.Env {
			for i, arg := range c.args {
				c.args[i] = strings.ReplaceAll(arg, "$("+variable.Name+")",
					fields[variable.ValueFrom.FieldRef.FieldPath])
			}
		}
		for _, mount := range spec.VolumeMounts {
			c.mounts = append(c.mounts, mount.MountPath)
		}
		for _, probe := range []httpProbe{spec.LivenessProbe, spec.ReadinessProbe} {
			port := slices.IndexFunc(spec.Ports, func(p podPort) bool { return p.Name == probe.HTTPGet.Port })
			c.probes = append(c.probes, fmt.Sprint(spec.Ports[port].ContainerPort, probe.HTTPGet.Path))
		}
		containers = append(containers, c)
	}
	runContainers(t, containers, "partita-0.partita:9092")
}

// network has the loopback address that stands for each address of a container.
type network struct{ addresses sync.Map }

func (n *network) dial(ctx context.Context, _, address string) (net.Conn, error) {
	loopback, ok := n.addresses.Load(address)
	if !ok {
		return nil, fmt.Errorf("no container listens on %s", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", loopback.(string))
}

func (n *network) machine(c container) node.Machine {
	return node.Machine{
		Dial: func(ctx context.Context, address string) (net.Conn, error) { return n.dial(ctx, "tcp", address) },
		Listen: func(address string) (net.Listener, error) {
			port, everywhere := strings.CutPrefix(address, ":")
			if !everywhere {
				return nil, fmt.Errorf("%s cannot be reached from outside the container", address)
			}
			listener := testutil.Get(net.Listen("tcp", "127.0.0.1:0"))
			for _, name := range c.names {
				n.addresses.Store(name+address, listener.Addr().String())
			}
			for published, inside := range c.ports {
				if inside == port {
					n.addresses.Store(published, listener.Addr().String())
				}
			}
			return listener, nil
		},
	}
}

func (c container) settings(t *testing.T, tls string) *config.Static {
	mounted := func(text string) string {
		if slices.Contains(c.mounts, "/tls") {
			return strings.ReplaceAll(text, "/tls/", tls+"/")
		}
		return text
	}
	for name, value := range c.env {
		t.Setenv(name, mounted(value))
	}
	load := func(extra ...string) *config.Static {
		command, args, err := rootCommand(&render.Output{}).Find(c.args)
		if err != nil || command.Name() != "serve" {
			t.Fatalf("%v does not serve: %v", c.args, err)
		}
		for i, arg := range args {
			args[i] = mounted(arg)
		}
		if err := command.ParseFlags(append(args, extra...)); err != nil {
			t.Fatal(err)
		}
		return testutil.Get(loadSettings(command, "", testutil.Get(command.Flags().GetStringArray("set"))))
	}
	if data := load().Resolve(nil, nil).DataDir; path.IsAbs(data) || !slices.Contains(c.mounts, dockerfile("WORKDIR")) {
		t.Errorf("the data in %s is not on one of the volumes %v", data, c.mounts)
	}
	return load("--data", t.TempDir(), "--set", "log.journal.bytes=1048576", "--set", "log.reserve.bytes=0")
}

// runContainers starts the nodes, waits for their probes, and from each seed writes to a partition on every node.
func runContainers(t *testing.T, containers []container, seeds ...string) {
	tls := t.TempDir()
	authority := certtest.NewAuthority(t)
	shared := authority.Issue(t, pkix.Name{CommonName: "node"}, "partita-node")
	for name, pem := range map[string]string{
		"ca.crt": authority.CertPEM, "tls.crt": shared.CertPEM, "tls.key": shared.KeyPEM,
	} {
		if err := os.WriteFile(path.Join(tls, name), []byte(pem), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var network network
	starts, starting := errgroup.WithContext(ctx)
	for _, c := range containers {
		options := node.Options{
			Settings: c.settings(t, tls), Machine: network.machine(c),
			Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		}
		starts.Go(func() error {
			started, err := node.Start(starting, options)
			if err == nil {
				t.Cleanup(func() { _ = started.Kill() }) // its data is of no further use
			}
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		t.Fatal(err)
	}
	web := http.Client{Transport: &http.Transport{DialContext: network.dial, DisableKeepAlives: true}}
	for _, c := range containers {
		for _, probe := range c.probes {
			for status := 0; status != http.StatusOK; time.Sleep(10 * time.Millisecond) {
				reply, err := web.Get("http://" + c.names[0] + ":" + probe)
				if err != nil {
					t.Fatal(err)
				}
				reply.Body.Close()
				status = reply.StatusCode
				if status == http.StatusNotFound || ctx.Err() != nil {
					t.Fatalf("%s answers %d", probe, status)
				}
			}
		}
	}
	for i, seed := range seeds {
		topic := fmt.Sprint("topic-", i)
		client := testutil.Get(kgo.NewClient(kgo.SeedBrokers(seed), kgo.Dialer(network.dial),
			kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond)))
		defer client.Close()
		testutil.Get(kadm.NewClient(client).CreateTopic(ctx, int32(len(containers)), int16(len(containers)), nil,
			topic))
		for partition := range int32(len(containers)) {
			if err := client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition}).FirstErr(); err != nil {
				t.Errorf("by way of %s: %v", seed, err)
			}
		}
	}
}

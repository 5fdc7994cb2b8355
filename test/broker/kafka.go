package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// StartKafka formats a data directory, runs Apache Kafka on it as both broker and
// controller, and returns once it serves clients. Settings are Kafka's defaults,
// with the internal topics scaled to one node.
func StartKafka(ctx context.Context, jars Jars, opts Options) (*Broker, error) {
	b, err := prepare(opts)
	if err != nil {
		return nil, err
	}
	properties := filepath.Join(filepath.Dir(b.DataDir), "server.properties")
	heap := cmp.Or(opts.Heap, "1g")
	b.cleanExit = 128 + int(syscall.SIGTERM)
	// The JVM is tuned as Kafka's own start script tunes it.
	b.argv = append(b.argv, java(), "-Xms"+heap, "-Xmx"+heap, "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
		"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
		"-Djava.awt.headless=true", "-Dorg.apache.logging.log4j.level=INFO", "-cp", jars.Classpath(), "kafka.Kafka", properties)
	if err = b.formatKafka(ctx, jars, properties, opts.Settings); err == nil {
		err = b.Start(ctx)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (b *Broker) formatKafka(ctx context.Context, jars Jars, properties string, overrides map[string]string) error {
	controller := b.ports[1].addr
	settings := map[string]string{
		"process.roles":                            "broker,controller",
		"node.id":                                  strconv.Itoa(NodeID),
		"log.dirs":                                 b.DataDir,
		"controller.quorum.voters":                 fmt.Sprintf("%d@%s", NodeID, controller),
		"controller.listener.names":                "CONTROLLER",
		"listeners":                                "PLAINTEXT://" + b.Addr + ",CONTROLLER://" + controller,
		"advertised.listeners":                     "PLAINTEXT://" + b.Addr,
		"offsets.topic.replication.factor":         "1",
		"transaction.state.log.replication.factor": "1",
		"transaction.state.log.min.isr":            "1",
	}
	maps.Copy(settings, overrides)
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		fmt.Fprintf(&text, "%s=%s\n", name, settings[name])
	}
	if err := os.WriteFile(properties, []byte(text.String()), 0o644); err != nil {
		return err
	}
	// A cluster id is 16 bytes in base64, so the last of its 22 letters carries only two bits.
	clusterID := rand.Text()[:21] + "A"
	_, err := jars.run(ctx, "", "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", properties)
	return err
}

package tools

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/broker"
	"github.com/partita-log/partita/test/internal/harness"
)

func testConsumerProtocol(sh shell) {
	harness.CreateTopic(sh.t, sh.addr, "modern", 2, nil)
	sh.produce("modern", 1, "one", "two")
	sh.expect(sh.run(broker.ConsoleConsumer,
		"--topic modern --group moderns --from-beginning --max-messages 2 --command-property group.protocol=consumer"),
		`^one\ntwo$`)
	sh.expect(sh.run(broker.ConsumerGroups, "--reset-offsets --group moderns --topic modern:1 --shift-by -1 --execute"),
		`^moderns modern 1 1$`)

	member := harness.Client(sh.t, sh.addr, kgo.ConsumerGroup("moderns"), kgo.ConsumeTopics("modern"),
		kgo.ClientID("watcher"),
		kgo.ServerSideBalancer(), kgo.DisableAutoCommit())
	testutil.Must(sh.t, member.PollFetches(sh.t.Context()).Err())
	sh.expect(sh.run(broker.Groups, "--list --group-type consumer"), `^moderns Consumer consumer$`)
	sh.expect(sh.run(broker.ConsumerGroups, "--describe --group moderns"),
		`^moderns modern 1 1 2 1 \S+ /127\.0\.0\.1 watcher$`)
	sh.expect(sh.run(broker.ConsumerGroups, "--describe --group moderns --members --verbose"),
		`^moderns \S+ /127\.0\.0\.1 watcher 2 \d+ modern:0,1 \d+ modern:0,1`)
}

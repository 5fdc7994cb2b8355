package config

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/partita-log/partita/internal/base/testutil"
)

func reportOf(static *Static) string {
	var log strings.Builder
	static.Report(slog.New(slog.NewTextHandler(&log, nil)))
	return log.String()
}

func wantReport(t *testing.T, static *Static, parts ...string) {
	t.Helper()
	report := reportOf(static)
	for _, part := range parts {
		if !strings.Contains(report, part) {
			t.Errorf("the log lacks %q:\n%s", part, report)
		}
	}
	if strings.Contains(report, "hunter2") {
		t.Errorf("the log shows a secret:\n%s", report)
	}
}

func TestMistakenVariablesAreRefused(t *testing.T) {
	for variable, want := range map[string]string{
		"PARTITA_ACL_ENABLED":                     "did you mean PARTITA_ACL_ENABLE?",
		"PARTITA_RETENTION_MS":                    "did you mean PARTITA_LOG_RETENTION_MS?",
		"PARTITA_BROKER":                          "did you mean PARTITA_BROKERS?",
		"PARTITA_WIBBLE":                          "remove it",
		"PARTITA_SSL_PORT":                        "is not a broker setting",
		"PARTITA_CONFLUENT_WIBBLE":                "is not a broker setting",
		"PARTITA_LISTENER_NAME_A_WIBBLE":          "is not a broker setting",
		"PARTITA_LISTENER_NAME_A_2_SSL_CLIENT_AU": "to end in ssl.client.auth?",
		"KAFKA_LOG_RETENTION_HOUR":                "did you mean KAFKA_LOG_RETENTION_HOURS?",
		"KAFKA_CFG_AUTHORIZER_CLASS":              "did you mean KAFKA_CFG_AUTHORIZER_CLASS_NAME?",
	} {
		_, err := Load(Sources{Environ: []string{variable + "=hunter2"}})
		wantError(t, err, "variable "+variable, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows the value", err)
		}
	}
}

func TestServiceVariablesArePassedOver(t *testing.T) {
	var environ []string
	for _, service := range []string{
		"PARTITA", "PARTITA_HEADLESS", "PARTITA_0", "KAFKA", "KAFKA_ADVERTISED", "KAFKA_ZOOKEEPER",
	} {
		for _, rest := range []string{
			"SERVICE_HOST=10.0.0.1", "SERVICE_PORT=9092", "SERVICE_PORT_TCP_KAFKA=9092", "PORT=tcp://10.0.0.1:9092",
			"PORT_9092_TCP=tcp://10.0.0.1:9092", "PORT_9092_TCP_ADDR=10.0.0.1", "PORT_9092_TCP_PORT=9092",
			"PORT_53_UDP_PROTO=udp",
		} {
			environ = append(environ, service+"_"+rest)
		}
	}
	static := mustLoad(t, Sources{Environ: environ})
	testutil.DeepEqual(t, static.values, Overrides{})
	testutil.DeepEqual(t, reportOf(static), "")
}

func TestImagesOwnVariablesAreNotSettings(t *testing.T) {
	var environ []string
	for name := range strings.FieldsSeq(
		`OPTS HEAP_OPTS JVM_PERFORMANCE_OPTS GC_LOG_OPTS JMX_OPTS JMX_PORT JMX_HOSTNAME HOME VERSION DEBUG
		LOG4J_OPTS LOG4J_LOGGERS LOG4J_ROOT_LOGLEVEL TOOLS_LOG4J_LOGLEVEL CLUSTER_ID KRAFT_CLUSTER_ID ENABLE_KRAFT
		DATA_DIRS CREATE_TOPICS SSL_KEYSTORE_FILENAME SSL_KEYSTORE_CREDENTIALS SSL_KEY_CREDENTIALS
		SSL_TRUSTSTORE_FILENAME SSL_TRUSTSTORE_CREDENTIALS CLIENT_USERS CLIENT_PASSWORDS CLIENT_LISTENER_NAME
		INTER_BROKER_USER INTER_BROKER_PASSWORD CONTROLLER_USER CONTROLLER_PASSWORD CERTIFICATE_PASSWORD TLS_TYPE
		VOLUME_DIR INITIAL_CONTROLLERS BROKERS BROKER BROKER_LIST BOOTSTRAP_SERVERS TOPIC GROUP_ID URL HOST`) {
		environ = append(environ, "KAFKA_"+name+"=hunter2")
	}
	static := mustLoad(t, Sources{Environ: environ})
	testutil.DeepEqual(t, static.values, Overrides{})
	wantReport(t, static, "passed over", "KAFKA_HEAP_OPTS")
}

func TestKafkaVariablesApplyAndAreLogged(t *testing.T) {
	static := mustLoad(t, Sources{
		File: fileWith(t, "log.retention.ms=5\nnum.partitions=2\n"),
		Environ: []string{
			"KAFKA_LOG_RETENTION_HOURS=-1", "KAFKA_CFG_NODE_ID=4", "KAFKA_NUM_PARTITIONS=3", "PARTITA_NUM_PARTITIONS=5",
			"KAFKA_BROKER_RACK=",
			"KAFKA_LISTENERS=PLAIN_HOST://:1,a-b://:2",
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAIN_HOST:SASL_PLAINTEXT,A-B:SASL_PLAINTEXT",
			"KAFKA_LISTENER_NAME_PLAIN__HOST_PLAIN_SASL_JAAS_CONFIG=" + plainModule + `user_ann="hunter2";`,
			"KAFKA_LISTENER_NAME_A___B_SCRAM___SHA___256_CONNECTIONS_MAX_REAUTH_MS=7",
			"KAFKA_SSL_KEY_PASSWORD=hunter2", "KAFKA_CONFLUENT_LICENSE=hunter2", "KAFKA_TLS_CLIENT_AUTH=required",
			"KAFKA_SSL_KEYSTORE_LOCATION=-----BEGIN PRIVATE KEY-----hunter2",
		},
	})
	b := static.Resolve(nil, nil)
	testutil.DeepEqual(t, b.Topic(nil).RetentionMs, -1)
	testutil.DeepEqual(t, []int32{b.NodeID, b.NumPartitions}, []int32{4, 5})
	testutil.DeepEqual(t, b.Listeners[0].SASL.PlainUsers, map[string]string{"ann": "hunter2"})
	testutil.DeepEqual(t, b.Listeners[1].SASL.Lifetimes["SCRAM-SHA-256"].Milliseconds(), 7)
	testutil.DeepEqual(t, static.values[clientAuthName], "required")
	wantReport(t, static,
		"variable=KAFKA_LOG_RETENTION_HOURS setting=log.retention.hours value=-1",
		"variable=KAFKA_SSL_KEY_PASSWORD setting=ssl.key.password value=(hidden)",
		`variable=KAFKA_NUM_PARTITIONS to="variable PARTITA_NUM_PARTITIONS"`)
}

func TestEverySettingHasAVariable(t *testing.T) {
	for _, row := range brokerTable.sorted {
		variable := variableFor(row.name)
		testutil.DeepEqual(t, nameInVariable(variable, ownPrefix), row.name)
		if row.name != "partita.version" && hasAnotherOwner(variable, "1") {
			t.Errorf("%s would be passed over", variable)
		}
	}
}

package client

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Settings says how to reach a cluster, and what a properties file asks of
// producers and consumers. Zero values mean that nothing was asked.
type Settings struct {
	Brokers []string
	Timeout time.Duration // the longest wait for the cluster
	Ignored []string      // properties without effect
	Dialect Dialect       // of the file

	Security Security
	Producer ProducerSettings
	Consumer ConsumerSettings
	Registry RegistrySettings

	file        string
	objections  []objection
	options     []kgo.Opt
	dialTimeout time.Duration
}

// ProducerSettings are the properties that concern producing.
type ProducerSettings struct {
	Acks, Compression string // as the flags of the same names take them
	Placement         *Placement
	NotIdempotent     bool
	MaxRequestBytes   int32
	DeliveryTimeout   time.Duration
	Options           []kgo.Opt
}

// ConsumerSettings are the properties that concern consuming.
type ConsumerSettings struct {
	Group, From   string // as the flags of the same names take them
	NoReset       bool   // a group must have a commit to go on from
	ReadCommitted bool
	NoCommits     bool
	Options       []kgo.Opt
	GroupOptions  []kgo.Opt
}

const defaultPort = "9092"

// ParseBrokers reads a list of HOST:PORT. As in Java, an entry may start with a listener's name.
func ParseBrokers(list string) ([]string, error) {
	var brokers []string
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		address, err := parseBroker(entry)
		if err != nil {
			return nil, err
		}
		brokers = append(brokers, address)
	}
	if len(brokers) == 0 {
		return nil, fmt.Errorf("no broker is named; give HOST:PORT, such as 127.0.0.1:%s", defaultPort)
	}
	return brokers, nil
}

func parseBroker(entry string) (string, error) {
	address := entry
	if strings.Contains(entry, "@") {
		return "", errors.New("a broker's address cannot hold a user or a password; give HOST:PORT, and --sasl-user")
	}
	if _, rest, ok := strings.Cut(entry, "://"); ok {
		address = rest
	}
	if !strings.Contains(address, ":") || strings.HasSuffix(address, "]") {
		address += ":" + defaultPort
	}
	// A host of digits alone is a port given by itself.
	host, port, splitErr := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if splitErr != nil || portErr != nil || number == 0 || strings.Trim(host, "0123456789") == "" ||
		strings.ContainsAny(host, `"'/;#$`) {
		return "", fmt.Errorf("%q is not a broker's address; give HOST:PORT, with commas between several", entry)
	}
	return net.JoinHostPort(host, port), nil
}

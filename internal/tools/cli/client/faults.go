package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// faults remembers why each address last failed. The client library returns
// only its last error, or a bare timeout, which does not say what was tried.
type faults struct {
	mu     sync.Mutex
	errors map[string]error
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (f *faults) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	f.record(broker, err)
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (f *faults) OnBrokerE2E(broker kgo.BrokerMetadata, _ int16, exchange kgo.BrokerE2E) {
	f.record(broker, exchange.Err())
}

func (f *faults) record(broker kgo.BrokerMetadata, err error) {
	if errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed) || errors.Is(err, net.ErrClosed) {
		return // our own doing
	}
	f.set(net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))), err)
}

func (f *faults) set(address string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		delete(f.errors, address)
		return
	}
	if f.errors == nil {
		f.errors = map[string]error{}
	}
	f.errors[address] = err
}

func (f *faults) clear() {
	f.mu.Lock()
	defer f.mu.Unlock()
	clear(f.errors)
}

func (f *faults) get(address string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.errors[address]
}

// addresses lists those whose last use failed.
func (f *faults) addresses() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Sorted(maps.Keys(f.errors))
}

const (
	noAnswer = "no answer in time"
	hungUp   = "it hung up, as a stopping broker does"
)

// anyMute reports whether an address kept silent or hung up, as a running node without a quorum does.
func (f *faults) anyMute(addresses []string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.ContainsFunc(addresses, func(address string) bool {
		why := reason(f.errors[address])
		return why == noAnswer || why == hungUp
	})
}

// describe writes "a:1 (why) or b:2 (why)".
func (f *faults) describe(addresses []string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	parts := make([]string, len(addresses))
	for i, address := range addresses {
		parts[i] = fmt.Sprintf("%s (%s)", address, reason(f.errors[address]))
	}
	return strings.Join(parts, " or ")
}

func reason(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the name does not resolve"
	}
	if network, ok := errors.AsType[net.Error](err); err == nil || ok && network.Timeout() {
		return noAnswer
	}
	if isHangUp(err) {
		return hungUp
	}
	if _, ok := errors.AsType[*net.OpError](err); ok {
		return render.Cause(err).Error()
	}
	return admin.ErrNotKafka.Error()
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) ||
		errors.Is(err, syscall.EPIPE)
}

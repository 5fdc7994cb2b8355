package schema

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	requestTimeout = 5 * time.Second
	maxReplyBytes  = 4 << 20
	// A server that answers that it is busy or broken is asked this often, so that a hiccup costs no record.
	attempts   = 3
	retryAfter = 100 * time.Millisecond
)

var errUnknown = errors.New("has no such schema")

// outage is a failure that any other request would meet too.
type outage struct{ error }

// client asks a registry's servers, one request at a time. Its errors hold nothing that a server sent,
// which could echo a login.
type client struct {
	http    *http.Client
	servers []server
	current int // the one that answered last
}

// reply is a schema as the registry gives it.
type reply struct {
	Schema     *string     `json:"schema"`
	Type       string      `json:"schemaType"` // empty for Avro
	References []reference `json:"references"`
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

func (c *client) get(ctx context.Context, path string) (answer reply, err error) {
	for range c.servers {
		var status int
		answer, status, err = c.persist(ctx, c.servers[c.current], path)
		if !errors.As(err, &outage{}) && !isPassing(status) {
			break
		}
		c.current = (c.current + 1) % len(c.servers)
	}
	return answer, err
}

func isPassing(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests
}

// persist takes requestTimeout at most.
func (c *client) persist(ctx context.Context, to server, path string) (answer reply, status int, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		answer, status, err = c.ask(ctx, to, path)
		if !isPassing(status) || attempt == attempts {
			return answer, status, err
		}
		select {
		case <-time.After(time.Duration(attempt) * retryAfter):
		case <-ctx.Done():
			return answer, status, err
		}
	}
}

func (c *client) ask(ctx context.Context, to server, path string) (answer reply, status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, to.address+path, nil)
	if err != nil {
		return answer, 0, errAddress
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	to.login(request)
	response, err := c.http.Do(request)
	if err != nil {
		return answer, 0, to.unreachable(err)
	}
	defer response.Body.Close()
	status = response.StatusCode
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch {
	case err != nil:
		err = to.unreachable(err)
	case status != http.StatusOK:
		err = to.refusal(status)
	case len(body) > maxReplyBytes:
		err = to.errorf("sent a schema of more than %d MiB", maxReplyBytes>>20)
	case json.Unmarshal(body, &answer) != nil || answer.Schema == nil:
		err = outage{to.errorf("answers with something other than a schema; check the address and its path")}
	}
	return answer, status, err
}

func (s server) errorf(format string, args ...any) error {
	if s.unnamed {
		return fmt.Errorf("the schema registry "+format, args...)
	}
	return fmt.Errorf("the schema registry at %s "+format, append([]any{s.address}, args...)...)
}

// cause may name hosts and addresses.
func (s server) cause(err error) string {
	if s.unnamed {
		return ""
	}
	return fmt.Sprintf(" (%v)", err)
}

func (s server) refusal(status int) error {
	switch {
	case status == http.StatusNotFound:
		return s.errorf("%w; check that it is the producer's registry, and the path in its address", errUnknown)
	case status == http.StatusUnauthorized:
		return outage{s.errorf("refuses the login; give it a valid user and password, or a token")}
	case status == http.StatusForbidden:
		return s.errorf("forbids this login to read the schema; grant it the right to read the subject")
	case status >= http.StatusMultipleChoices && status < http.StatusBadRequest:
		return outage{s.errorf("redirects elsewhere, where its login is not sent; give the final address")}
	case status == http.StatusInternalServerError: // may concern one schema
		return s.errorf("answers %d %s; see its log", status, http.StatusText(status))
	}
	return outage{s.errorf("answers %d %s; check the address, and see its log", status, http.StatusText(status))}
}

func (s server) unreachable(err error) error {
	var (
		untrusted *tls.CertificateVerificationError
		network   *net.OpError
	)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		err = s.errorf("did not answer within %v; check that it is running", requestTimeout)
	case errors.As(err, &untrusted):
		err = s.errorf("is not trusted%s; give the authority that signed its certificate", s.cause(untrusted.Err))
	case errors.Is(err, http.ErrSchemeMismatch):
		err = s.errorf("does not speak TLS; use http://")
	case errors.As(err, &network):
		err = s.errorf("cannot be reached%s; check the address, and that it is running", s.cause(network.Err))
	default:
		err = s.errorf("gave no valid HTTP reply; check the address, and whether it needs https://")
	}
	return outage{err}
}

package tiering

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/partita-log/partita/bench/internal/load"
	"github.com/partita-log/partita/bench/internal/report"
	"github.com/partita-log/partita/bench/internal/rig"
)

const (
	// requestsTarget allows many partitions twice the requests.
	requestsTarget = 0.5
	writeSteps     = 100
)

var (
	requestCount = report.Metric{Name: "Requests", Unit: "requests"}
	storing      = report.Row{Name: "requests-store", Label: "Requests to store the same bytes"}
	reading      = report.Row{Name: "requests-read", Label: "Requests to read them back"}
)

// counter is a proxy in front of the server.
type counter struct {
	*httptest.Server
	mu       sync.Mutex
	byMethod map[string]int
}

func startCounter(endpoint string) (*counter, error) {
	target, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	proxy := httputil.NewSingleHostReverseProxy(target) // which keeps the Host header, and so the signature
	proxy.ErrorLog = log.New(io.Discard, "", 0)         // a broker that is killed leaves requests unfinished
	c := &counter{byMethod: map[string]int{}}
	c.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		c.byMethod[r.Method]++
		c.mu.Unlock()
		proxy.ServeHTTP(w, r)
	}))
	return c, nil
}

// take returns the requests since the last call.
func (c *counter) take() (total float64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, count := range c.byMethod {
		total += float64(count)
	}
	fmt.Fprintln(os.Stderr, " ", c.byMethod)
	clear(c.byMethod)
	return total
}

func partitionsName(shape load.Shape) string { return fmt.Sprint(shape.Partitions, "-partitions") }

func (b *bench) requests(ctx context.Context) error {
	many := wide
	many.Partitions = b.partitions
	for _, row := range []report.Row{storing, reading} {
		goal := report.Against(row.Name, partitionsName(many), partitionsName(narrow), requestsTarget)
		b.Rows, b.Goals = append(b.Rows, row), append(b.Goals, goal)
	}
	if err := b.countRequests(ctx, narrow); err != nil {
		return err
	}
	return b.countRequests(ctx, many)
}

// countRequests counts from the broker's start, and so includes the creation of the topic.
func (b *bench) countRequests(ctx context.Context, shape load.Shape) error {
	proxy, err := startCounter(b.server.Endpoint)
	if err != nil {
		return err
	}
	defer proxy.Close()
	m := b.server.mode(partitionsName(shape))
	m.Settings["remote.storage.endpoint"] = proxy.URL
	return b.visit(ctx, m, shape, func(s *site) error {
		began := time.Now()
		for step := 1; step <= writeSteps; step++ {
			if err := s.fill(ctx, b.mib*step/writeSteps); err != nil {
				return err
			}
			if err := rig.Sleep(ctx, b.spread*time.Duration(step)/writeSteps-time.Since(began)); err != nil {
				return err
			}
		}
		if err := s.awaitAll(ctx, offloaded); err != nil {
			return err
		}
		rig.Record(&b.Report, report.Case{Row: storing.Name, Broker: m.Name}, requestCount, proxy.take())
		if err := s.verify(ctx); err != nil {
			return err
		}
		rig.Record(&b.Report, report.Case{Row: reading.Name, Broker: m.Name}, requestCount, proxy.take())
		return nil
	})
}

// Package metrics shows a node's health to Prometheus.
//
// Only the command imports it. Prometheus's client imports expvar, which would put
// /debug/vars on the default mux of every program that embeds a broker.
package metrics

import (
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/partita-log/partita/internal/base/meter"
	"github.com/partita-log/partita/internal/node/health"
	"github.com/partita-log/partita/internal/tools/console/login"
)

// maxScrapes is how many run at once. Further ones get status 503.
const maxScrapes = 4

// Handler serves what read returns, which is nil while the node does not serve. Its errors are for login.Refuse.
// It costs nothing until the first scrape.
func Handler(read func(*http.Request) (*health.Reading, error)) http.Handler {
	process := sync.OnceValue(func() *prometheus.Registry {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector())
		registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return registry
	})
	scrapes := semaphore.NewWeighted(maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !scrapes.TryAcquire(1) {
			http.Error(w, "too many scrapes are under way; try again in a moment", http.StatusServiceUnavailable)
			return
		}
		defer scrapes.Release(1)
		reading, err := read(r)
		if err != nil {
			login.Refuse(w, err)
			return
		}
		node := prometheus.NewRegistry() // for this scrape alone, since what it shows depends on who asks
		node.MustRegister(collector{reading})
		w.Header().Set("Cache-Control", "no-store")
		// A compressor would take more memory than the page.
		options := promhttp.HandlerOpts{DisableCompression: true}
		promhttp.HandlerFor(prometheus.Gatherers{process(), node}, options).ServeHTTP(w, r)
	})
}

type collector struct{ reading *health.Reading }

// Describe announces nothing, because what there is to show depends on the node's state.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { sink(out).node(c.reading) }

// sink takes the samples of one scrape.
type sink chan<- prometheus.Metric

// family takes the samples of one metric.
type family struct {
	out  sink
	desc *prometheus.Desc
}

func (s sink) family(name, help string, labels ...string) family {
	return family{s, prometheus.NewDesc("partita_"+name, help, labels, nil)}
}

func (s sink) gauge(name string, value int, help string) { s.family(name, help).gauge(float64(value)) }

func (s sink) counter(name string, value uint64, help string) { s.family(name, help).counter(value) }

func (s sink) flag(name string, value bool, help string) {
	if value {
		s.gauge(name, 1, help)
	} else {
		s.gauge(name, 0, help)
	}
}

func (f family) gauge(value float64, labels ...string) {
	f.send(prometheus.NewConstMetric(f.desc, prometheus.GaugeValue, value, labels...))
}

func (f family) counter(value uint64, labels ...string) {
	f.send(prometheus.NewConstMetric(f.desc, prometheus.CounterValue, float64(value), labels...))
}

func (f family) histogram(spans meter.Spans, labels ...string) {
	buckets := make(map[float64]uint64, len(spans.Within))
	for i, count := range spans.Within {
		buckets[meter.Bounds[i].Seconds()] = count
	}
	f.send(prometheus.NewConstHistogram(f.desc, spans.Count, spans.Seconds, buckets, labels...))
}

func (f family) send(metric prometheus.Metric, err error) {
	if err != nil {
		metric = prometheus.NewInvalidMetric(f.desc, err)
	}
	f.out <- metric
}

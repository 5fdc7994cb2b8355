package api

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/config"
)

// populate gives every list two elements, every other field a value, and every structure an unknown tag.
func populate(v reflect.Value) {
	switch {
	case v.Type() == reflect.TypeFor[kmsg.Tags]():
		v.Addr().Interface().(*kmsg.Tags).Set(90, []byte("tag"))
	case v.CanInt():
		v.SetInt(3)
	case v.Kind() == reflect.String:
		v.SetString("text")
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		populate(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		populate(v.Index(0))
		populate(v.Index(1))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			populate(field)
		}
	}
}

// populatedRequests has every version of every API that kmsg decodes.
func populatedRequests() (requests []kmsg.Request) {
	for _, r := range routingTable() {
		for version := r.min; version <= r.max && !r.unlisted; version++ {
			req := r.key.Request()
			populate(reflect.ValueOf(req).Elem())
			req.SetVersion(version)
			requests = append(requests, req)
		}
	}
	return requests
}

var routesByKey = NewServer(Options{Settings: func() *config.Broker { return &config.Broker{} }}).routes

func costOf(key kmsg.Key, version int16, body []byte) (int, error) {
	_, cost, err := (&request{header: header{key: key, version: version}, in: kbin.Reader{Src: body}}).measure(
		routesByKey[key], maxRequestCost)
	return cost, err
}

func TestEveryRequestIsMeasuredToItsEnd(t *testing.T) {
	for _, full := range populatedRequests() {
		key, version := kmsg.Key(full.Key()), full.GetVersion()
		empty := key.Request()
		empty.SetVersion(version)
		for _, body := range [][]byte{full.AppendTo(nil), empty.AppendTo(nil)} {
			if _, err := costOf(key, version, body); err != nil {
				t.Error(err)
			}
			if _, err := costOf(key, version, body[:max(len(body)-1, 0)]); err == nil && len(body) > 0 {
				t.Errorf("%s v%d passes without its last byte", key.Name(), version)
			}
		}
	}
}

func TestCostlyRequestsAreRefused(t *testing.T) {
	tagged := make([]kmsg.MetadataRequestTopic, maxRequestCost/(entryCost+tagCost))
	tagged[0].UnknownTags.Set(90, nil)
	for i := range tagged {
		tagged[i] = tagged[0]
	}
	fetched := make([]kmsg.FetchRequestTopic, 100_000)
	for i := range fetched {
		fetched[i].Partitions = []kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}
	}
	if _, err := costOf(kmsg.Fetch, 18, (&kmsg.FetchRequest{Version: 18, Topics: fetched}).AppendTo(nil)); err != nil {
		t.Error(err)
	}
	withTags := (&kmsg.MetadataRequest{Version: 12, Topics: tagged}).AppendTo(nil)
	if _, err := costOf(kmsg.Metadata, 12, withTags); err == nil || !strings.Contains(err.Error(), "send less") {
		t.Errorf("a request with many tags gave %v", err)
	}
}

// FuzzCost requires that decoding a request allocates no more than was reserved for it.
func FuzzCost(f *testing.F) {
	requests := populatedRequests()
	for i, req := range requests {
		f.Add(uint16(i), req.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, which uint16, body []byte) {
		like := requests[int(which)%len(requests)]
		key, version := kmsg.Key(like.Key()), like.GetVersion()
		cost, err := costOf(key, version, body)
		if err != nil || key == kmsg.Produce {
			return
		}
		const slack = 1 << 10
		allocated := cost + slack + 1
		for try := 0; try < 10 && allocated > cost+slack; try++ { // other goroutines allocate too
			var before, after runtime.MemStats
			req := key.Request()
			req.SetVersion(version)
			runtime.ReadMemStats(&before)
			_ = req.ReadFrom(body) // what it allocates counts either way
			runtime.ReadMemStats(&after)
			allocated = int(after.TotalAlloc - before.TotalAlloc)
		}
		if allocated > cost+slack {
			t.Errorf("%s v%d took %d bytes, and %d were reserved", key.Name(), version, allocated, cost)
		}
	})
}

package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default Go lets the heap double between collections. A broker's heap is
// mostly the lasting state of its partitions, so that wastes memory on a large
// node, and collects needlessly often on a small one.
const (
	minHeapHeadroomBytes = 24 << 20
	minHeapGrowthPercent = 33
	smallestHeapBytes    = 4 << 20 // the runtime scales this by the percentage too
)

// steerHeap sets the headroom anew after each collection, unless the operator has set GOGC.
func steerHeap() {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(minHeapGrowthPercent,
		int(100*minHeapHeadroomBytes/max(live[0].Value.Uint64(), smallestHeapBytes))))
	runtime.AddCleanup(new(*byte), func(struct{}) { steerHeap() }, struct{}{})
}

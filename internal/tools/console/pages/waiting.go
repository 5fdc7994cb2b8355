package pages

import (
	"net/http"

	"github.com/partita-log/partita/internal/kafka"
)

// Stage is how far a node that serves no client has come.
type Stage int

// The stages.
const (
	Recovering Stage = iota
	AwaitingQuorum
	Opening
	Stopping
)

var stageProblems = map[Stage]*problem{
	Recovering: {
		http.StatusServiceUnavailable, "This node is starting",
		"It is recovering its data. Its log shows how far it has come.",
	},
	AwaitingQuorum: {
		http.StatusServiceUnavailable, "No quorum",
		"This node has started, and waits for its cluster: for a majority of the voters or, if the cluster is new, " +
			"for all its founders. Start the nodes that are down, and check that they reach each other's cluster " +
			"ports; this node's log says what it waits for. If a majority is lost for good, " +
			"see partita serve --help for --recover-quorum.",
	},
	Opening: {http.StatusServiceUnavailable, "This node is starting", "It is taking up its partitions."},
	Stopping: {
		http.StatusServiceUnavailable, "This node is stopping", "Open the console of another, or wait for its restart.",
	},
}

// Waiting stands in for the console of a node at some stage. It has no logins yet, so it tells nothing of the cluster.
// Its page is live, and gives way to the one that was asked for.
func Waiting(node kafka.NodeID, hosts []string, stage Stage) http.Handler {
	c := &console{node: node}
	return guard(hosts, func() http.Handler {
		mux := http.NewServeMux()
		mux.HandleFunc(assetRoute, serveAsset)
		mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
			c.fail(&visit{Request: r, w: w, page: page{live: r.Method == http.MethodGet}}, stageProblems[stage])
		})
		return mux
	})
}

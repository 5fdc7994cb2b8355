package cli

import (
	"net/http"
	"net/http/pprof"

	"github.com/partita-log/partita/internal/node"
	"github.com/partita-log/partita/internal/node/metrics"
)

func instruments(profiles bool) node.Instruments {
	all := node.Instruments{Metrics: metrics.Handler}
	if profiles {
		routes := http.NewServeMux() // without cmdline, since --set may carry a password
		routes.HandleFunc("/debug/pprof/", pprof.Index)
		routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
		all.Profiles = routes
	}
	return all
}

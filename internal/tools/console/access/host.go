// Package access decides whom the console serves: by which names, through which
// listener, and for how long after a login. What a visitor may then see is for the ACLs.
package access

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// CheckHost refuses a request that names a host other than an IP address, localhost or one of names.
// Otherwise any web site could point a name of its own at this port, and read it through a visitor's browser.
func CheckHost(names []string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := (&url.URL{Host: r.Host}).Hostname()
		isHost := func(name string) bool {
			return name != "" && strings.EqualFold(strings.TrimSuffix(name, "."), strings.TrimSuffix(host, "."))
		}
		if _, err := netip.ParseAddr(host); err == nil || isHost("localhost") || slices.ContainsFunc(names, isHost) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Connection", "close")
		http.Error(w, fmt.Sprintf("This node does not answer to the name %.253q. "+
			"If that name is yours, add it to the setting http.allowed.hosts.", host), http.StatusForbidden)
	})
}

package relay

import (
	"testing"

	"github.com/partita-log/partita/internal/config"
	"github.com/partita-log/partita/internal/tools/console/access"
)

// The node that let a visitor in may have a listener of the same name that is open, or one that this node lacks.
func TestANodeKeepsToItsOwnListeners(t *testing.T) {
	r := &Relay{Listeners: []access.Listener{{Listener: config.Listener{Name: "PUBLIC", SASL: &config.SASL{}}}}}
	for _, v := range []Visitor{{Listener: "PUBLIC"}, {Listener: "OTHER", User: "alice"}} {
		if _, err := r.Dial(t.Context(), v, r.Node); err == nil {
			t.Errorf("%+v was let in", v)
		}
	}
}

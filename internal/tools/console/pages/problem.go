package pages

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/console/access"
	"github.com/partita-log/partita/internal/tools/console/login"
)

// problem is an error with a page of its own.
type problem struct {
	Status      int
	Title, Text string
}

func (p *problem) Error() string { return p.Title }

var (
	errNoPage = &problem{http.StatusNotFound, "No such page", "The console has nothing at this address."}
	errBusy   = &problem{
		http.StatusServiceUnavailable, "The console is busy",
		"It serves only a few pages at once, to leave the node to its clients. Try again in a moment.",
	}
	errNoQuorum = &problem{
		http.StatusServiceUnavailable, "No quorum",
		"This node cannot reach a majority of the cluster's voters, so what it knows may be out of date. " +
			"Start the nodes that are down, or open the console of another.",
	}
)

const deniedRemedy = " Log in as another user, or have an administrator run partita acl add."

func (v *visit) explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if errors.Is(err, login.ErrNoQuorum) {
		return errNoQuorum
	}
	if refusal, ok := errors.AsType[access.Refusal](err); ok {
		return &problem{http.StatusForbidden, "The console is closed to you", string(refusal)}
	}
	switch topic := v.PathValue("topic"); {
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return &problem{
			http.StatusForbidden, "Not authorised",
			fmt.Sprintf("No ACL lets you see this of topic %.249q.", topic) + deniedRemedy,
		}
	case errors.Is(err, kerr.UnknownTopicOrPartition), errors.Is(err, kerr.InvalidTopicException),
		errors.Is(err, kerr.UnknownTopicID):
		return &problem{http.StatusNotFound, "No such topic", fmt.Sprintf("There is no topic %.249q.", topic)}
	}
	return &problem{
		http.StatusServiceUnavailable, "The cluster did not answer",
		fmt.Sprintf("A node may be down or busy. The cause was: %v", err),
	}
}

func (c *console) fail(v *visit, err error) {
	p := v.explain(err)
	v.name = "problem"
	v.title = p.Title
	v.notices = nil
	v.live = v.live && p.Status == http.StatusServiceUnavailable
	if err := c.render(v, p.Status, p); err != nil {
		http.Error(v.w, p.Text, p.Status)
	}
}

// lacks notes that a page is shown without something.
func (v *visit) lacks(what, why string) {
	v.notices = append(v.notices, fmt.Sprintf("%s: %s.", what, strings.TrimSuffix(why, ".")))
}

// noteGaps has one notice for each reason.
func (v *visit) noteGaps(s *admin.Snapshot) {
	missing := map[string][]string{}
	for _, source := range slices.Sorted(maps.Keys(s.Gaps)) {
		reason := strings.TrimSuffix(s.Gaps[source].Reason, " (see --acls)")
		missing[reason] = append(missing[reason], strings.Replace(string(source), string(admin.LogDirs), "sizes", 1))
	}
	for _, reason := range slices.Sorted(maps.Keys(missing)) {
		v.lacks("Missing "+strings.Join(missing[reason], " and "), reason)
	}
}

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
	"github.com/partita-log/partita/internal/tools/console/source"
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
			"If a controller is being elected, this passes within seconds. " +
			"Otherwise start the nodes that are down, or open the console of another.",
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
	suspect := "A node may be down or busy"
	if len(v.roll.Silent) > 0 {
		suspect = v.silence()
	}
	return &problem{
		http.StatusServiceUnavailable, "The cluster did not answer",
		fmt.Sprintf("%s. The cause was: %v", suspect, err),
	}
}

func (c *console) fail(v *visit, err error) {
	p := v.explain(err)
	v.name = "problem"
	v.title = p.Title
	v.notices, v.limits = nil, nil
	v.live = v.live && p.Status == http.StatusServiceUnavailable
	if err := c.render(v, p.Status, p); err != nil {
		http.Error(v.w, p.Text, p.Status)
	}
}

// lacks notes that a page is shown without something.
func (v *visit) lacks(what, why string) {
	v.notices = append(v.notices, fmt.Sprintf("%s: %s.", what, strings.TrimSuffix(why, ".")))
}

// callRoll finds the nodes that are frozen or cut off, long before the controller gives up on them.
func (v *visit) callRoll() {
	v.roll = v.source.CallRoll(v.Context())
	if len(v.roll.Silent) > 0 {
		v.lacks(v.silence(), "the controller has yet to notice, so leaders and in-sync replicas may be out of date")
	}
}

// silence names the nodes that did not answer the roll call.
func (v *visit) silence() string {
	if len(v.roll.Silent) == 1 {
		return fmt.Sprintf("Broker %d does not answer", v.roll.Silent[0])
	}
	return fmt.Sprintf("Brokers %s do not answer", ranges(v.roll.Silent))
}

func (v *visit) noteHiddenTopics() {
	if !v.sight.AllTopics {
		v.limits = append(v.limits, "Your ACLs do not let you describe every topic. This page counts only yours.")
	}
}

func (v *visit) noteHiddenGroups() {
	if !v.sight.AllGroups {
		v.limits = append(v.limits, "Your ACLs do not let you describe every group. This page counts only yours.")
	}
}

func (v *visit) noteHiddenLag() {
	if !v.sight.AllTopics {
		v.limits = append(v.limits, "A lag covers only the topics that your ACLs let you describe.")
	}
}

// noteGaps has one notice for each reason.
func (v *visit) noteGaps(s *admin.Snapshot) {
	missing := map[string][]string{}
	for _, part := range slices.Sorted(maps.Keys(s.Gaps)) {
		reason := strings.TrimSuffix(s.Gaps[part].Reason, " (see --acls)")
		if errors.Is(s.Gaps[part].Err, source.ErrSilent) {
			reason = "no answer from " + numbered("broker", v.roll.Silent)
		}
		missing[reason] = append(missing[reason], strings.Replace(string(part), string(admin.LogDirs), "sizes", 1))
	}
	for _, reason := range slices.Sorted(maps.Keys(missing)) {
		v.lacks("Missing "+strings.Join(missing[reason], " and "), reason)
	}
}

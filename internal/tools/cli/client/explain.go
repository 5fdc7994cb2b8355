package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/partita-log/partita/internal/kafka"
	"github.com/partita-log/partita/internal/tools/admin"
	"github.com/partita-log/partita/internal/tools/cli/render"
)

// inputRefusals are the codes with which a broker rejects what the user typed.
var inputRefusals = []*kerr.Error{
	kerr.InvalidTopicException, kerr.InvalidPartitions, kerr.InvalidReplicationFactor, kerr.InvalidConfig,
	kerr.InvalidRequest, kerr.InvalidGroupID, kerr.InvalidSessionTimeout, kerr.InvalidRecord, kerr.MessageTooLarge,
	kerr.UnacceptableCredential,
}

const grant = "; log in as another user, or have an administrator run `partita acl add`"

// remedies replace the general description of a code when the broker sent no message.
var remedies = map[*kerr.Error]string{
	kerr.InvalidTopicException: "the name is reserved or invalid; a topic's name is 1 to 249 letters, digits, " +
		"dots, dashes and underscores",
	kerr.TopicDeletionDisabled: "the cluster forbids it; set delete.topic.enable=true on the brokers",
	kerr.MessageTooLarge: "it is larger than the topic accepts; raise max.message.bytes with " +
		"`partita topic config`",
	kerr.InvalidRecord: "the broker refused the record; a compacted topic needs keys, " +
		"from --key or --key-separator",
	kerr.NotEnoughReplicas:       "fewer replicas are in sync than min.insync.replicas; see `partita topic describe`",
	kerr.NonEmptyGroup:           "it has active members; stop its consumers first",
	kerr.GroupIDNotFound:         "it does not exist; `partita group list` shows those that do",
	kerr.UnknownTopicOrPartition: "the topic does not exist; `partita topic list` shows those that do",
	kerr.UnknownTopicID:          "the topic was deleted; if another has taken its name, run this again",
	kerr.InconsistentGroupProtocol: "its members use another protocol or assignor; " +
		"match their group.protocol in a --command-config file, or choose another group",
	kerr.InvalidSessionTimeout: "session.timeout.ms is outside the range that the broker allows; " +
		"change it in the properties file",
	kerr.FencedInstanceID: "another consumer took over its group.instance.id; give each consumer its own",

	kerr.TopicAuthorizationFailed:           "no ACL allows that on the topic" + grant,
	kerr.GroupAuthorizationFailed:           "no ACL allows that on the group" + grant,
	kerr.ClusterAuthorizationFailed:         "no ACL allows that on the cluster" + grant,
	kerr.TransactionalIDAuthorizationFailed: "no ACL allows that on the transactional id" + grant,
	kerr.SecurityDisabled: "the cluster has ACLs switched off; start the brokers with " +
		"acl.enable=true, or on Apache Kafka with authorizer.class.name",
}

// Explain turns an error from the cluster into "cannot ACTION: why; remedy"
// with the fitting exit status. It is nil for nil.
func (c *Conn) Explain(action string, err error) error {
	if err == nil {
		return nil
	}
	err = FirstCause(err)
	if found := c.credentials.mismatchIn(err); found != nil || IsOutage(err) {
		if address, known := c.firstMismatch(c.faults.addresses()); known != nil {
			return render.Invalid("cannot %s: no connection to %s: %w", action, address, known)
		} else if found != nil {
			return render.Invalid("cannot %s: no connection to a broker: %w", action, found)
		}
	}
	if refused, found := c.refusals.first(c.faults.addresses()); found && isTimeout(err) {
		return render.Errorf(render.ExitFailed, "cannot %s: partition %d was refused until the time ran out: %s",
			action, refused.partition, refusalText(refused.code, refused.err))
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		status := render.ExitFailed
		if slices.Contains(inputRefusals, code) {
			status = render.ExitBadInput
		}
		return render.Errorf(status, "cannot %s: %s", action, refusalText(code, err))
	}
	if IsOutage(err) {
		return render.Errorf(render.ExitUnreachable, "cannot %s: %s", action, c.outageText())
	}
	return render.Errorf(render.ExitFailed, "cannot %s: %w", action, render.Cause(err))
}

// Refusal is the error for a reply's code and message, and nil if the code is 0.
func Refusal(code int16, message *string) error {
	return admin.Refusal(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}

// FirstCause returns the first broker's error of a request that went to several, and any other error as it is.
func FirstCause(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok && len(shards.Errs) > 0 {
		return shards.Errs[0].Err
	}
	return err
}

func refusalText(code *kerr.Error, err error) string {
	if refusal, ok := errors.AsType[*kafka.Error](err); ok {
		return strings.TrimRight(refusal.Message, ". \n")
	}
	return cmp.Or(remedies[code], strings.TrimSuffix(code.Description, ".")+" ("+code.Message+")")
}

// IsOutage reports whether err means that a broker did not answer, rather than that it refused.
func IsOutage(err error) bool {
	_, network := errors.AsType[net.Error](err)
	return network || kgo.IsRetryableBrokerErr(err) || errors.Is(err, io.EOF) || isTimeout(err)
}

// Passes reports whether the same request may succeed later: after an outage, or a refusal that clients retry.
func Passes(err error) bool {
	if code, refused := errors.AsType[*kerr.Error](err); refused {
		return code.Retriable && code != kerr.CorruptMessage
	}
	return IsOutage(err)
}

func isTimeout(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, kgo.ErrRecordTimeout)
}

// firstMismatch finds an address whose last use failed for its security settings.
func (c *Conn) firstMismatch(addresses []string) (string, *mismatch) {
	for _, address := range addresses {
		if found := c.credentials.mismatchIn(c.faults.get(address)); found != nil {
			return address, found
		}
	}
	return "", nil
}

func (c *Conn) outageText() string {
	failed := c.faults.addresses()
	if len(failed) == 0 {
		return "the cluster at " + strings.Join(c.Settings.Brokers, ",") +
			" did not answer in time; check its brokers, or raise --timeout"
	}
	text := "no connection to " + c.faults.describe(failed)
	if slices.ContainsFunc(failed, func(address string) bool { return slices.Contains(c.Settings.Brokers, address) }) {
		return text + "; check that the broker is running"
	}
	return text + ", which the cluster advertises; check that broker and its advertised.listeners"
}

package fetch

import (
	"github.com/partita-log/partita/internal/replica"
	"github.com/partita-log/partita/internal/server/auth/acl"
)

// Authorizer says which topics a consumer may read.
type Authorizer interface {
	// ACLs returns those in force, as the same pointer until they change.
	ACLs() *acl.Set
	// Admit returns the refusal of a topic under those ACLs, or nil.
	Admit(acls *acl.Set, topic string) error
}

// reauthorize takes away the partitions that the consumer may no longer read. The
// others are admitted once, when they are found, so a request costs nothing for them.
func (s *session) reauthorize() {
	if s.authorizer == nil {
		return
	}
	acls := s.authorizer.ACLs()
	if acls == s.acls {
		return
	}
	s.acls = acls
	for e := range s.entries() {
		if e.partition == nil {
			continue
		}
		if _, err := e.topic.resolve(); err != nil {
			e.detach()
			s.look(e)
		}
	}
}

// resolve finds the topic, if the consumer may read it. A name is refused whether or not a topic has it.
func (t *cachedTopic) resolve() (topic *replica.Topic, err error) {
	s, name := t.session, t.name
	if s.byID {
		topic, err = s.replicas.TopicByID(t.id)
		if err != nil {
			return nil, err
		}
		name = topic.Name
	} else {
		topic, err = s.replicas.Topic(name)
	}
	if s.authorizer != nil {
		if refusal := s.authorizer.Admit(s.acls, name); refusal != nil {
			return nil, refusal
		}
	}
	return topic, err
}

package differential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/partita-log/partita/internal/base/testutil"
	"github.com/partita-log/partita/test/internal/harness"
)

// withACLs lets the open listener's user do everything.
var withACLs = harness.Settings{
	"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
	"super.users":           "User:ANONYMOUS",
}

const (
	onTopic       = kmsg.ACLResourceTypeTopic
	onGroup       = kmsg.ACLResourceTypeGroup
	onCluster     = kmsg.ACLResourceTypeCluster
	onTransaction = kmsg.ACLResourceTypeTransactionalId
)

const clusterName = "kafka-cluster"

var aclAPIs = about(kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs)

var aclsOffScenarios = []scenario{{name: "ACLs switched off", apis: aclAPIs, run: aclsOff}}

type (
	binding   = kmsg.CreateACLsRequestCreation
	aclFilter = kmsg.DeleteACLsRequestFilter
)

func allow(op kmsg.ACLOperation, on kmsg.ACLResourceType, name string) binding {
	return binding{
		ResourceType: on, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:alice", Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
}

func deny(op kmsg.ACLOperation, on kmsg.ACLResourceType, name string) binding {
	b := allow(op, on, name)
	b.PermissionType = kmsg.ACLPermissionTypeDeny
	return b
}

func prefixed(b binding) binding {
	b.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	return b
}

func fromHost(host string, b binding) binding {
	b.Host = host
	return b
}

func grantedTo(user string, bindings ...binding) *kmsg.CreateACLsRequest {
	bindings = slices.Clone(bindings)
	for i := range bindings {
		bindings[i].Principal = "User:" + user
	}
	return createACLs(bindings...)
}

// user creates one with some ACLs, and returns a connection on which it has logged in.
func (s *session) user(suffix string, bindings ...binding) *conn {
	name, salt := s.name(suffix), []byte("salt")
	salted, err := pbkdf2.Key(sha256.New, "secret", salt, 4096, sha256.Size)
	testutil.Must(s.t, err)
	s.quietly(&kmsg.AlterUserSCRAMCredentialsRequest{
		Upsertions: []upsertion{{Name: name, Mechanism: 1, Iterations: 4096, Salt: salt, SaltedPassword: salted}},
	})
	s.quietly(grantedTo(name, bindings...))
	s.settle()
	c := s.dialSASL()
	c.logIn(suffix, mechanisms(name, "secret")[1])
	return c
}

func aclsOf(user string) aclFilter {
	return aclFilter{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Principal: new("User:" + user), Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func createACLs(bindings ...binding) *kmsg.CreateACLsRequest {
	return &kmsg.CreateACLsRequest{Creations: bindings}
}

func deleteACLs(filters ...aclFilter) *kmsg.DeleteACLsRequest {
	return &kmsg.DeleteACLsRequest{Filters: filters}
}

func describeACLs(f aclFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func aclsOff(s *session) {
	s.do("switched off", createACLs(allow(kmsg.ACLOperationRead, onTopic, s.name("t"))))
	s.do("switched off", describeACLs(aclsOf("alice")))
	s.do("switched off", deleteACLs(aclsOf("alice")))
}

func managingACLs(s *session) {
	user, t := s.name("u"), s.name("t")
	do := func(label string, req kmsg.Request) {
		s.do(label, req)
		s.settle()
	}
	read, write := allow(kmsg.ACLOperationRead, onTopic, t), prefixed(deny(kmsg.ACLOperationWrite, onTopic, s.name("")))
	do("nothing", createACLs())
	do("several, and one twice", grantedTo(user, read, read, write, allow(kmsg.ACLOperationDescribe, onTopic, "*"),
		fromHost("10.0.0.0/8", allow(kmsg.ACLOperationAll, onGroup, t)),
		allow(kmsg.ACLOperationAlter, onCluster, clusterName)))
	do("one that exists", grantedTo(user, read))
	do("bad ones", grantedTo(user, allow(kmsg.ACLOperationRead, onTopic, ""),
		allow(kmsg.ACLOperationAlter, onCluster, "other"), fromHost("10.0.0.0/99", read)))
	untyped := read
	untyped.Principal = strings.ToLower(user)
	do("a principal without a type", createACLs(untyped))

	narrowed := func(change func(*aclFilter)) aclFilter {
		f := aclsOf(user)
		change(&f)
		return f
	}
	matching := narrowed(func(f *aclFilter) {
		f.ResourceType = onTopic
		f.ResourceName = &t
		f.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch
	})
	named := narrowed(func(f *aclFilter) { f.ResourceName = &t })
	denials := narrowed(func(f *aclFilter) { f.PermissionType = kmsg.ACLPermissionTypeDeny })
	s.do("all", describeACLs(aclsOf(user)))
	s.do("matching", describeACLs(matching))
	s.do("named", describeACLs(named))
	s.do("denials", describeACLs(denials))
	s.do("by host", describeACLs(narrowed(func(f *aclFilter) { f.Host = new("10.0.0.0/8") })))
	s.do("by operation", describeACLs(narrowed(func(f *aclFilter) { f.Operation = kmsg.ACLOperationAll })))
	s.do("nobody's", describeACLs(aclsOf(s.name("nobody"))))

	do("filters that overlap, and one that selects nothing", deleteACLs(denials, matching, aclsOf(s.name("nobody"))))
	s.do("what is left", describeACLs(aclsOf(user)))
	do("no filter", deleteACLs())
}

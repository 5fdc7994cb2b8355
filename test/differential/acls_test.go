package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"
)

var aclAPIs = about(kmsg.CreateACLs, kmsg.DescribeACLs, kmsg.DeleteACLs)

var aclsOffScenarios = []scenario{{name: "ACLs switched off", apis: aclAPIs, run: aclsOff}}

type (
	binding   = kmsg.CreateACLsRequestCreation
	aclFilter = kmsg.DeleteACLsRequestFilter
)

func allow(user string, op kmsg.ACLOperation, on kmsg.ACLResourceType, name string) binding {
	return binding{
		ResourceType: on, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:" + user, Host: "*", Operation: op, PermissionType: kmsg.ACLPermissionTypeAllow,
	}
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
	s.do("switched off", createACLs(allow("alice", kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, s.name("t"))))
	s.do("switched off", describeACLs(aclsOf("alice")))
	s.do("switched off", deleteACLs(aclsOf("alice")))
}

package doctor

// Permission is something that the audit's user must be allowed, on every resource of a kind.
type Permission struct {
	Resource  string `json:"resource"`
	Operation string `json:"operation"`
	Purpose   string `json:"purpose"`
	// Optional is set for the one that also allows reading records.
	Optional bool `json:"optional"`
}

// Permissions returns the least that lets every rule run. None of them allows a change.
func Permissions() []Permission {
	return []Permission{
		{"cluster", "Describe", "log directories, reassignments and the list of groups", false},
		{"cluster", "DescribeConfigs", "broker settings", false},
		{"topic", "Describe", "partitions and offsets; other topics are invisible", false},
		{"topic", "DescribeConfigs", "topic settings", false},
		{"group", "Describe", "members and commits; other groups are invisible", false},
		{"topic", "Read", "--sample, and the age of open transactions", true},
	}
}

// Package growth grows topics under real producers and consumer groups, and checks that each
// group gets every record, and each key's records in order. docs/reference/compatibility.md has the results.
package growth

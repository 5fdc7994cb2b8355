// Package faults checks that a cluster of real processes keeps its promises
// while nodes die, freeze, lose their network and lose their disks.
//
// Faults come from outside the product: signals, a proxy in front of each
// cluster port, a seccomp filter that holds a node's syncs, and edits to its
// files. The filter needs Linux 5.5 or later, so the tests build only on Linux.
package faults

//go:build !linux

package broker

import "syscall"

// Only Linux can signal a child when its parent dies.
func dieWithParent() *syscall.SysProcAttr { return nil }

package config

import (
	"net/netip"
	"strconv"
	"strings"
)

var addressCounts = rule{"items of the form IP:COUNT", func(v string) bool {
	_, ok := parseAddressCounts(v)
	return ok
}}

// parseAddressCounts splits each item at its last colon, so an IPv6 address needs no brackets.
func parseAddressCounts(text string) (counts map[netip.Addr]int, ok bool) {
	for _, item := range items(text) {
		at := max(strings.LastIndexByte(item, ':'), 0)
		address, badAddress := netip.ParseAddr(strings.Trim(item[:at], "[] "))
		count, badCount := strconv.ParseUint(strings.Trim(item[at:], ": "), 10, 31)
		if badAddress != nil || badCount != nil {
			return nil, false
		}
		if counts == nil {
			counts = map[netip.Addr]int{}
		}
		counts[address.Unmap().WithZone("")] = int(count)
	}
	return counts, true
}

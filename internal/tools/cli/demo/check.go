package demo

import (
	"fmt"

	"github.com/partita-log/partita/internal/base/words"
)

// order is one record. Its key is the customer, whose orders are numbered from 1 as they are sent.
type order struct {
	Customer string `json:"customer"`
	Number   int    `json:"order"`
}

// verdict compares what was read with what was acknowledged.
type verdict struct {
	acknowledged int
	lost         int // acknowledged, but never read
	reordered    int // first read after a later order of the same customer
	repeated     int // reads of an order after its first, which a group without transactions must allow for
}

// check judges the orders that a group read, given in the order of reading.
func check(acknowledged, read []order) verdict {
	v := verdict{acknowledged: len(acknowledged)}
	seen, latest := map[order]bool{}, map[string]int{}
	for _, o := range read {
		switch {
		case seen[o]:
			v.repeated++
		case o.Number < latest[o.Customer]:
			v.reordered++
		default:
			latest[o.Customer] = o.Number
		}
		seen[o] = true
	}
	for _, o := range acknowledged {
		if !seen[o] {
			v.lost++
		}
	}
	return v
}

func (v verdict) err() error {
	if v.lost == 0 && v.reordered == 0 {
		return nil
	}
	return fmt.Errorf("the check failed: of %s, %s were lost and %s reordered",
		words.Count(v.acknowledged, "record"), words.Number(v.lost), words.Number(v.reordered))
}

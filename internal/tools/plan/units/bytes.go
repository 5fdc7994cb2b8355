package units

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
)

// Bytes is a size.
type Bytes float64

// Sizes.
const (
	KB  Bytes = 1e3
	MB  Bytes = 1e6
	GB  Bytes = 1e9
	TB  Bytes = 1e12
	KiB Bytes = 1 << 10
	MiB Bytes = 1 << 20
)

// Rate is a flow of bytes or of records. The zero Rate is one that is not known.
type Rate struct {
	PerSecond float64
	Records   bool
}

// Times returns the rate scaled by a factor.
func (r Rate) Times(factor float64) Rate { return Rate{r.PerSecond * factor, r.Records} }

// As converts the rate to records or to bytes. It is zero if that takes a record size and there is none.
func (r Rate) As(records bool, recordSize Bytes) Rate {
	switch {
	case r.Records == records:
		return r
	case recordSize == 0:
		return Rate{Records: records}
	case records:
		return Rate{r.PerSecond / float64(recordSize), true}
	}
	return Rate{r.PerSecond * float64(recordSize), false}
}

var (
	byteForm = lazy.Regexp(`^(?i:(?:([kmgtp])(i?)|(kilo|mega|giga|tera|peta))?(b|bytes?|bits?))$`)
	// bpsForm is the way of networks: Mbps is bits, and MBps is bytes.
	bpsForm    = lazy.Regexp(`^([kmgtKMGT]?)(?:(b)ps|(B)ps|BPS)$`)
	perForm    = lazy.Regexp(`^(.*?) ?(?:/|\b(?i:per|a|an) ) ?(\pL+)$`)
	recordForm = lazy.Regexp(`^(k|m|bn|thousand|million|billion)?? ?(records?|recs?|messages?|msgs?|events?)?$`)
)

// IsData reports whether a word is a unit of data, such as MB or bits.
func IsData(word string) bool { return byteForm().MatchString(word) }

// bytesIn returns the bytes in one of q's unit, which is 0 if that is no unit of data.
// Per is what follows the unit in a rate. Only there can an all-lowercase "mb" mean bits.
func bytesIn(q quantity, per string) (float64, error) {
	parts := byteForm().FindStringSubmatch(q.unit)
	if parts == nil {
		return 0, nil
	}
	prefix := strings.ToUpper(parts[1] + parts[3])
	base := 1000.0
	name := parts[4]
	if prefix != "" {
		prefix = prefix[:1]
	}
	size := float64(strings.Index(" KMGTP", prefix))
	if parts[2] != "" {
		prefix, base = prefix+"i", 1024
	}
	size = math.Pow(base, size)
	if lower := q.unit == strings.ToLower(q.unit); name == "b" && (!lower || per != "" && parts[2] == "") {
		return 0, fmt.Errorf("is ambiguous; write %[1]s%[2]sB%[3]s for bytes or %[1]s%[2]sbit%[3]s for bits",
			q.digits(), prefix, per)
	}
	if strings.HasPrefix(strings.ToLower(name), "bit") {
		size /= 8
	}
	return size, nil
}

// Size reads a size above zero, such as 500B, 1KiB or 2TB.
func (n Notation) Size(text string) (Bytes, error) {
	q, err := n.split(text, "1KB or 2TiB")
	if err != nil {
		return 0, err
	}
	size, err := bytesIn(q, "")
	switch {
	case err != nil:
		return 0, err
	case q.unit == "":
		return 0, fmt.Errorf("has no unit; write %[1]sB, %[1]sKB, %[1]sMiB, %[1]sGB or the like", q.digits())
	case size == 0:
		return 0, errors.New("is not a size; the units are B, KB, MB, GB, TB and PB, or KiB, MiB and so on")
	}
	return within(Bytes(q.number*size), 1, 1e18, Bytes.String)
}

// Rate reads a rate above zero, such as 100MB/s, 10Gbit/s, 5000 records/s or 2M records/day.
func (n Notation) Rate(text string) (Rate, error) {
	q, err := n.split(text, "100MB/s or 5000 records/s")
	if err != nil {
		return Rate{}, err
	}
	if bps := bpsForm().FindStringSubmatch(q.unit); bps != nil {
		q.unit = bps[1] + map[string]string{"b": "bit/s", "B": "B/s", "": "b/s"}[bps[2]+bps[3]]
	}
	parts := perForm().FindStringSubmatch(q.unit)
	switch {
	case q.unit == "":
		return Rate{}, fmt.Errorf("has no unit; write %[1]sMB/s, %[1]s records/s, %[1]s records/day or the like",
			q.digits())
	case parts == nil && (byteForm().MatchString(q.unit) || recordForm().MatchString(strings.ToLower(q.unit))):
		if _, err := amountOf(q, "/s"); err != nil {
			return Rate{}, err
		}
		return Rate{}, fmt.Errorf("does not say in what time; write %[1]s%[2]s/s or %[1]s%[2]s/day", q.digits(), q.unit)
	case parts == nil:
		return Rate{}, errNoRate
	}
	period, err := PeriodOf(parts[2])
	if err != nil {
		return Rate{}, err
	}
	q.unit = parts[1]
	rate, err := amountOf(q, "/"+strings.ToLower(parts[2]))
	if err != nil {
		return Rate{}, err
	}
	most := 1e12
	if rate.Records {
		most = 1e10
	}
	rate.PerSecond, err = within(rate.PerSecond/float64(period), 1/float64(Year), most, func(v float64) string {
		return Rate{v, rate.Records}.String()
	})
	return rate, err
}

var errNoRate = errors.New("is not a rate; write it like 100MB/s, 100MiB/s, 1Gbit/s, 5000 records/s or 2M records/day")

// amountOf reads what a rate carries in its period.
func amountOf(q quantity, per string) (Rate, error) {
	if size, err := bytesIn(q, per); err != nil || size > 0 {
		return Rate{PerSecond: q.number * size}, err
	}
	parts := recordForm().FindStringSubmatch(strings.ToLower(q.unit))
	switch {
	case parts == nil:
		return Rate{}, errNoRate
	case len(parts[1]) == 1 && parts[2] == "":
		return Rate{}, fmt.Errorf("is ambiguous; write %[1]s%[2]sB%[3]s for bytes or %[1]s%[2]s records%[3]s",
			q.digits(), strings.ToUpper(q.unit), per)
	}
	return Rate{q.number * multipliers[parts[1]], true}, nil
}

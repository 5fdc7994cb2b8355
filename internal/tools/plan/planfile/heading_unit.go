package planfile

import (
	"slices"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/tools/plan"
	"github.com/partita-log/partita/internal/tools/plan/units"
)

// unit is what a heading says of the numbers under it. "Daily volume" has a period and no amount.
type unit struct {
	amount string // such as MB, ms, % or "million records"
	period string // such as s or day
}

const records = "records"

var (
	bitsOrBytes = lazy.Regexp(`^([kmgtKMGT]?)(?:(b)ps|(B)ps|BPS)$`)
	multiplier  = lazy.Regexp(`(?i)^(k|m|bn|thousand|million|billion)s?$`)
	adverbs     = map[string]string{
		"hourly": "hour", "daily": "day", "weekly": "week", "monthly": "month", "yearly": "year", "annual": "year",
		"yoy": "year",
	}
)

func isAmong(words ...string) func(string) bool {
	return func(word string) bool { return slices.Contains(words, strings.ToLower(word)) }
}

func isRecordWord(word string) bool {
	return synonyms[strings.ToLower(word)] == "record" || strings.EqualFold(word, "record")
}

func isTime(word string) bool {
	_, err := units.PeriodOf(word)
	return err == nil
}

// takeUnit returns a heading's words without those of its unit.
func takeUnit(words []string) (rest []string, u unit) {
	rest, u.period = takePeriod(spellOut(words))
	take := func(is func(string) bool) (word string) {
		if i := slices.IndexFunc(rest, is); i >= 0 {
			word = rest[i]
			rest = slices.Delete(rest, i, i+1)
		}
		return word
	}
	switch {
	case slices.ContainsFunc(rest, units.IsData):
		u.amount = take(units.IsData)
	case take(isAmong("%", "percent", "pct")) != "":
		u.amount = "%"
	case u.period == "" && slices.ContainsFunc(rest, isTime) && !strings.EqualFold(rest[0], "min"): // for minimum
		u.amount = strings.ToLower(take(isTime))
	case u.period != "" && take(isRecordWord) != "":
		u.amount = strings.TrimSpace(scaleOf(take(multiplier().MatchString)) + " " + records)
	case u.period == "":
		u.amount = scaleOf(take(multiplier().MatchString))
	}
	return rest, u
}

func scaleOf(word string) string { return strings.TrimSuffix(strings.ToLower(word), "s") }

// spellOut writes each short form of a period, such as Mbps or daily, with a slash.
func spellOut(words []string) (long []string) {
	for _, word := range words {
		switch bps, period := bitsOrBytes().FindStringSubmatch(word), adverbs[strings.ToLower(word)]; {
		case bps != nil:
			data := map[string]string{"b": "bit", "B": "B", "": "b"}[bps[2]+bps[3]]
			long = append(long, strings.ToUpper(bps[1])+data, "/", "s")
		case isAmong("rps", "tps", "eps", "mps")(word):
			long = append(long, records, "/", "s")
		case period != "":
			long = append(long, "/", period)
		default:
			long = append(long, word)
		}
	}
	return long
}

// takePeriod finds "per day", "/s", or the s of msgs_s.
func takePeriod(words []string) (rest []string, period string) {
	for i := 1; i < len(words); i++ {
		period = strings.ToLower(words[i])
		length, err := units.PeriodOf(period)
		switch before := words[i-1]; {
		case err != nil:
		case isAmong("/", "per", "a", "each")(before):
			return slices.Delete(words, i-1, i+1), period
		case length >= 1 && (units.IsData(before) || isRecordWord(before)) && !strings.HasSuffix(period[1:], "s"):
			return slices.Delete(words, i, i+1), period
		}
	}
	return words, ""
}

// kind is empty for no unit.
func (u unit) kind() plan.Kind {
	switch {
	case u.amount == "%" && u.period != "":
		return plan.Growth
	case u.amount == "":
		return ""
	case u.amount == "%":
		return plan.Share
	case u.period != "":
		return plan.Rate
	case units.IsData(u.amount):
		return plan.Size
	case isTime(u.amount):
		return plan.Time
	}
	return plan.Count
}

// fits reports whether a field's values can be in the unit. The cells may have the part that it lacks.
func (u unit) fits(kind plan.Kind) bool {
	switch own := u.kind(); {
	case own == "" && u.period != "":
		return kind == plan.Rate || kind == plan.Growth
	case own == plan.Share && kind == plan.Growth:
		return true
	default:
		return own == "" || own == kind
	}
}

func (u unit) isOverHours() bool {
	length, _ := units.PeriodOf(u.period) // zero for none
	return length >= units.Hour
}

func (u unit) String() string {
	if u.period == "" {
		return u.amount
	}
	return u.amount + "/" + u.period
}

// complete adds to a cell what it leaves to its heading. A unit in the cell has the last word.
func (u unit) complete(cell string) string {
	own, isNumber := units.UnitOf(cell)
	switch {
	case !isNumber || u == unit{}:
	case own == "" && u.amount != "", u.amount == records && multiplier().MatchString(own):
		return cell + " " + u.String()
	case u.period != "" && (own == "%" || units.IsData(own) || isRecordWord(own[strings.LastIndex(own, " ")+1:])):
		return cell + "/" + u.period
	}
	return cell
}

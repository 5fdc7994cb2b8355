// Package units reads and writes the quantities of a plan: sizes, rates, times
// and shares. It refuses what could be read in two ways, and says how to spell each.
package units

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/partita-log/partita/internal/base/lazy"
	"github.com/partita-log/partita/internal/base/words"
)

// Notation settles numbers such as 1,500 and 1.500, whose mark may separate decimals or thousands.
type Notation int

// The notations. Under Unknown those numbers are refused. All others read the same under each.
const (
	DecimalPoint Notation = iota
	DecimalComma
	Unknown
)

const maxTextBytes = 100

var (
	quantityForm = lazy.Regexp(`^\+?([.,]?\d(?:[\d.,'’_ ]*\d)?)([eE][+-]?\d+)? ?(.*)$`)
	eitherForm   = lazy.Regexp(`^[1-9]\d{0,2}[.,]\d{3}$`)
	pointForm    = lazy.Regexp(`^(\d*|[1-9]\d{0,2}([,'’_ ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?$`)
	commaForm    = lazy.Regexp(`^(\d*|[1-9]\d{0,2}([.'’_ ]\d{3})+)(,\d+)?$`)

	fromPoint = strings.NewReplacer(",", "", "'", "", "’", "", "_", "", " ", "")
	fromComma = strings.NewReplacer(".", "", "'", "", "’", "", "_", "", " ", "", ",", ".")
)

// tidy turns every run of white space, such as a spreadsheet's no-break space, into one plain space.
func tidy(text string) string { return strings.Join(strings.Fields(text), " ") }

// NotationOf returns the notation that the number at the start of text proves, or Unknown.
func NotationOf(text string) Notation {
	parts := quantityForm().FindStringSubmatch(tidy(text))
	if parts == nil {
		return Unknown
	}
	switch point, comma := pointForm().MatchString(parts[1]), commaForm().MatchString(parts[1]); {
	case point && !comma:
		return DecimalPoint
	case comma && !point:
		return DecimalComma
	}
	return Unknown
}

// UnitOf returns what follows the number at the start of text, if there is one.
func UnitOf(text string) (unit string, isNumber bool) {
	parts := quantityForm().FindStringSubmatch(tidy(text))
	if parts == nil {
		return "", false
	}
	return parts[3], true
}

// quantity is a number as it was read, and the text after it.
type quantity struct {
	number float64
	unit   string
}

// digits spells the number for a suggestion.
func (q quantity) digits() string { return strconv.FormatFloat(q.number, 'f', -1, 64) }

// split reads the number at the start of text. The example shows what is wanted.
func (n Notation) split(text, example string) (quantity, error) {
	text = tidy(text)
	if len(text) > maxTextBytes {
		return quantity{}, fmt.Errorf("is too long; write it like %s", example)
	}
	if strings.HasPrefix(text, "-") || strings.HasPrefix(text, "−") {
		return quantity{}, fmt.Errorf("is negative; write it like %s", example)
	}
	parts := quantityForm().FindStringSubmatch(text)
	if parts == nil {
		return quantity{}, fmt.Errorf("does not start with a number; write it like %s", example)
	}
	digits, either := parts[1], eitherForm().MatchString(parts[1])
	switch {
	case either && n == Unknown:
		return quantity{}, fmt.Errorf(
			"is ambiguous, because its mark may separate thousands or decimals; write %s or %s0",
			strings.NewReplacer(".", "", ",", "").Replace(digits), digits)
	case commaForm().MatchString(digits) && (n == DecimalComma || !pointForm().MatchString(digits)):
		digits = fromComma.Replace(digits)
	case pointForm().MatchString(digits):
		digits = fromPoint.Replace(digits)
	default:
		return quantity{}, fmt.Errorf("is not a number; write it like %s", example)
	}
	number, err := strconv.ParseFloat(digits+parts[2], 64)
	if err != nil || number > 1e21 {
		return quantity{}, errors.New("is absurdly large; check the number")
	}
	return quantity{number, parts[3]}, nil
}

// within refuses a value outside the range that any real cluster could have.
func within[T ~float64](value, least, most T, spell func(T) string) (T, error) {
	switch {
	case value == 0 && least > 0:
		return 0, errors.New("must be above zero")
	case value < least:
		return 0, fmt.Errorf("is absurdly small: the least is %s; check the number and its unit", spell(least))
	case value > most:
		return 0, fmt.Errorf("is absurdly large: the most is %s; check the number and its unit", spell(most))
	}
	return value, nil
}

var multipliers = map[string]float64{
	"": 1, "k": 1e3, "thousand": 1e3, "m": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9,
}

// Count reads a whole number from least to most, such as 12, 50k or 2 million.
func (n Notation) Count(text string, least, most int64) (int64, error) {
	q, err := n.split(text, "12")
	if err != nil {
		return 0, err
	}
	multiplier, known := multipliers[strings.ToLower(q.unit)]
	count := q.number * multiplier
	if !known || Ceil(count) != Floor(count) {
		return 0, errors.New("is not a whole number; write it like 12")
	}
	if count < float64(least) || count > float64(most) {
		return 0, fmt.Errorf("must be from %d to %s", least, words.Number(most))
	}
	return int64(Ceil(count)), nil
}

// Share reads a part of a whole, above zero, such as 80% or 0.8.
func (n Notation) Share(text string) (float64, error) {
	q, err := n.split(text, "80% or 0.8")
	switch {
	case err != nil:
		return 0, err
	case q.unit == "%":
		q.number /= 100
	case q.unit != "":
		return 0, errors.New("is not a share; write it like 80% or 0.8")
	case q.number > 1 && q.number <= 100:
		return 0, fmt.Errorf("is above 1; for a percentage write %s%%", q.digits())
	}
	return within(q.number, 1e-9, 1, Percent)
}

// Ratio reads how many times smaller compression makes the data, such as 4, 4x or 4:1.
func (n Notation) Ratio(text string) (float64, error) {
	q, err := n.split(text, "4")
	if err != nil {
		return 0, err
	}
	if unit := strings.ToLower(strings.ReplaceAll(q.unit, " ", "")); unit != "" && unit != "x" && unit != "×" &&
		unit != ":1" {
		return 0, errors.New("is not a ratio; write 4 for data that shrinks to a quarter")
	}
	if q.number > 0.001 && q.number < 1 {
		return 0, fmt.Errorf("is below 1; for data that shrinks to that share write %s", Number(1/q.number))
	}
	return within(q.number, 1, 1000, Number)
}

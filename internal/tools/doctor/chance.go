package doctor

import (
	"math"
	"slices"
)

// This file tells an uneven spread over partitions from bad luck. Records do not choose their partitions one by
// one: those of a key go together, and so does a run of records without keys. A lump is what goes together.

const (
	hotRatio = 2.0 // times the mean
	hotShare = 0.8 // for two partitions, where twice the mean is out of reach
	// Skew from this many times the mean is more than the luck of a few dozen keys.
	severeRatio = 3.0
	// A partition starves below starvedRatio of the mean, which counts once starvedShare of them do.
	starvedRatio, starvedShare = 0.1, 0.25

	maxChance = 1e-3
	minLumps  = 5
)

// shares are the records or bytes of some partitions that should be alike.
type shares struct {
	amounts     []float64
	total, most float64
}

func sharesOf(amounts []float64) shares {
	s := shares{amounts: amounts}
	for _, amount := range amounts {
		s.total, s.most = s.total+amount, max(s.most, amount)
	}
	return s
}

func (s shares) mean() float64 { return s.total / float64(len(s.amounts)) }

func (s shares) isHot(amount float64) bool {
	return amount > 0 && amount >= min(hotRatio*s.mean(), hotShare*s.total)
}

func (s shares) starves(amount float64) bool { return amount < starvedRatio*s.mean() }

func (s shares) count(test func(amount float64) bool) (n int) {
	for _, amount := range s.amounts {
		if test(amount) {
			n++
		}
	}
	return n
}

// uneven reports whether the differences are large enough to matter, whatever their cause.
func (s shares) uneven() bool {
	return len(s.amounts) > 1 && (s.isHot(s.most) || ratio(s.count(s.starves), len(s.amounts)) >= starvedShare)
}

func (s shares) severe() bool { return s.most >= min(severeRatio*s.mean(), hotShare*s.total) }

// ordinary returns the partitions that are not hot.
func (s shares) ordinary() shares {
	return sharesOf(slices.DeleteFunc(slices.Clone(s.amounts), s.isHot))
}

// scatter returns the lump that would make partitions differ as these do: their variance over their mean.
func (s shares) scatter() float64 {
	var squares float64
	for _, amount := range s.amounts {
		squares += (amount - s.mean()) * (amount - s.mean())
	}
	return squares / float64(len(s.amounts)-1) / s.mean()
}

// beyondChance reports whether lumps of that size, each thrown at random, would hardly ever leave so much in
// the busiest partitions, however many one takes. It uses Chernoff's bound, times the ways to choose them.
func (s shares) beyondChance(lump float64) bool {
	lumps, n := s.total/lump, len(s.amounts)
	if lumps < minLumps {
		return false
	}
	var taken, logWays float64
	ascending := slices.Sorted(slices.Values(s.amounts))
	for k := 1; k < n; k++ {
		taken += ascending[n-k]
		logWays += math.Log(ratio(n-k+1, k))
		if logWays-lumps*divergence(min(taken/s.total, 1), ratio(k, n)) <= math.Log(maxChance) {
			return true
		}
	}
	return false
}

// divergence is Kullback and Leibler's, of a share that was seen from the one that was expected.
func divergence(seen, expected float64) float64 {
	d := seen * math.Log(seen/expected)
	if seen < 1 {
		d += (1 - seen) * math.Log((1-seen)/(1-expected))
	}
	return d
}

package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

// schedule says when a Task's turns are.
type schedule struct {
	cron *cron.SpecSchedule
	zone *time.Location
}

var errNotCron = errors.New("is not a schedule: five cron fields, each within its range, or a macro such as @hourly")

var macros = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

func expand(text string) string { return cmp.Or(macros[strings.TrimSpace(text)], text) }

func parseCron(text string) (*cron.SpecSchedule, error) {
	text = expand(text)
	// The parser also takes @every, a TZ= prefix and signs, and a list with no items, for which it searches at length.
	if strings.ContainsAny(text, "@=+") {
		return nil, errNotCron
	}
	parsed, err := cron.ParseStandard(text)
	if err != nil {
		return nil, errNotCron
	}
	spec := parsed.(*cron.SpecSchedule)
	if min(spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow) == 0 {
		return nil, errNotCron
	}
	return spec, nil
}

func parseZone(name *string) (*time.Location, error) {
	if name == nil {
		return time.UTC, nil
	}
	zone, err := time.LoadLocation(*name)
	if err != nil || *name == "" || *name == "Local" {
		return nil, fmt.Errorf("unknown time zone %q", *name)
	}
	return zone, nil
}

// latest returns the last turn that is after since and not after now. It bisects, as there may be years of turns.
func (s schedule) latest(since, now time.Time) (turn time.Time, found bool) {
	for low, high := since, now; ; {
		next, ok := s.next(low)
		if !ok || next.After(now) {
			return turn, found
		}
		turn, found, low = next, true, next
		middle := low.Add(high.Sub(low) / 2)
		if next, ok := s.next(middle); ok && !next.After(now) {
			low = middle
		} else {
			high = middle
		}
	}
}

// next returns the first turn after a time. A schedule such as February 30 has none.
func (s schedule) next(after time.Time) (time.Time, bool) {
	if bits.OnesCount64(s.cron.Minute) > 1 || bits.OnesCount64(s.cron.Hour) > 1 {
		turn := s.cron.Next(after.In(s.zone))
		return turn, !turn.IsZero()
	}
	// When the clocks change, the library would skip or double a fixed time of day. So it is given a clock that never does.
	for wall := s.cron.Next(after.UTC().Add(s.offset(after))); !wall.IsZero(); wall = s.cron.Next(wall) {
		if turn := s.reached(wall); turn.After(after) {
			return turn, true
		}
	}
	return time.Time{}, false
}

// reached returns when the zone's clocks first show a time, or jump over it.
func (s schedule) reached(wall time.Time) time.Time {
	before, after := s.offset(wall.AddDate(0, 0, -1)), s.offset(wall.AddDate(0, 0, 1))
	for _, offset := range []time.Duration{before, after} {
		if instant := wall.Add(-offset); s.offset(instant) == offset {
			return instant
		}
	}
	jump, _ := wall.Add(-before).In(s.zone).ZoneBounds()
	return jump
}

func (s schedule) offset(at time.Time) time.Duration {
	_, seconds := at.In(s.zone).Zone()
	return time.Duration(seconds) * time.Second
}

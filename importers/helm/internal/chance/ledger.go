// Package chance makes a chart's random values and its clock the same at every render.
//
// Each value is drawn by Sprig's own function, once, and is then remembered. It is recognised later by the field
// that it ends up in, hashed or not, and failing that by the line that drew it.
package chance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"text/template"
	"time"

	"windlass.dev/helm/internal/object"
)

const (
	// maxRounds is enough for a password, a key made from it, and a certificate made from that.
	maxRounds = 5
	// maxDormant are kept for features that may be turned on again.
	maxDormant = 64
)

// Draw is the result of one call.
type Draw struct {
	Function string `json:"function"`
	// Arguments is a digest of them.
	Arguments string `json:"arguments"`
	// Template is the file that was being rendered, and Line the last [LineMark] in it or in what it includes.
	Template string `json:"template"`
	Line     string `json:"line,omitempty"`
	// Nth counts that line's earlier calls of the function.
	Nth int `json:"nth,omitempty"`
	// Parts are the result: one, or a certificate and its key.
	Parts []string `json:"parts"`
	// These are digests of where the result was seen in the output. Places are those of no other draw, and Paths leave
	// out the object's name. Words come before it in its fields, and Labels are the nearest that no other draw has.
	Places []string `json:"places,omitempty"`
	Paths  []string `json:"paths,omitempty"`
	Words  []string `json:"words,omitempty"`
	Labels []string `json:"labels,omitempty"`
	// IsDormant says that the last render did not use it.
	IsDormant bool `json:"isDormant,omitempty"`

	traces []trace
}

func (d *Draw) position() string {
	return fmt.Sprint(d.Template, " ", d.Line, " ", d.Function, " ", d.Nth)
}

func (d *Draw) key() string { return d.position() + " " + d.Arguments }

func overlap(some, others []string) bool {
	return slices.ContainsFunc(some, func(one string) bool { return slices.Contains(others, one) })
}

func (d *Draw) sharesPlace(other *Draw) bool { return overlap(d.Places, other.Places) }

func (d *Draw) isUnseen() bool { return len(d.Places)+len(d.Paths) == 0 }

// Ledger is all that chance has given one release.
type Ledger struct {
	// Time is the answer of `now`.
	Time  time.Time `json:"time"`
	Draws []Draw    `json:"draws,omitempty"`

	// What the last render did.
	askedTime bool
	// forced are results to give in the next render, by position.
	forced map[string][]string
}

// Run renders the chart with these functions.
type Run func(template.FuncMap) ([]object.Object, error)

// Check refuses draws that no function could have made.
func (l *Ledger) Check() error {
	for _, draw := range l.Draws {
		form, isKnown := functions[draw.Function]
		if !isKnown || len(draw.Parts) == 0 || slices.ContainsFunc(draw.Parts, func(part string) bool { return !form.admits(part) }) {
			return fmt.Errorf("it has a value that %q cannot have made", draw.Function)
		}
	}
	return nil
}

// WasUsed says whether the last render depended on chance.
func (l *Ledger) WasUsed() bool {
	return l.askedTime || slices.ContainsFunc(l.Draws, func(draw Draw) bool { return !draw.IsDormant })
}

// NextRenewal is when a certificate in use is next due, or zero.
func (l *Ledger) NextRenewal() (next time.Time) {
	for _, draw := range l.Draws {
		if due := draw.renewal(); !draw.IsDormant && !due.IsZero() && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next
}

// DropExpiring forgets the certificates that are due, so that they are made anew.
func (l *Ledger) DropExpiring(now time.Time) {
	l.Draws = slices.DeleteFunc(l.Draws, func(draw Draw) bool {
		due := draw.renewal()
		return !due.IsZero() && !now.Before(due)
	})
}

// Render calls run until each draw has the result that it had before; usually once. lines are the chart's line marks.
func (l *Ledger) Render(lines []string, run Run) ([]object.Object, error) {
	stored, offered, forced := slices.Clone(l.Draws), map[string][]string{}, l.forced
	l.forced = nil
	for _, draw := range slices.Backward(stored) {
		offered[draw.key()] = draw.Parts
	}
	for attempt := 1; ; attempt++ {
		round := &round{time: l.Time, offered: offered, forced: forced}
		objects, err := run(round.funcs())
		if err != nil && round.keyless != "" && attempt < maxRounds+len(l.Draws) {
			// Only a new authority can sign.
			isKeyless := func(parts []string) bool { return parts[0] == round.keyless }
			stored = slices.DeleteFunc(stored, func(draw Draw) bool { return isKeyless(draw.Parts) })
			for _, results := range []map[string][]string{offered, forced} {
				maps.DeleteFunc(results, func(_ string, parts []string) bool { return isKeyless(parts) })
			}
			continue
		} else if err != nil {
			return nil, err
		}
		locate(round.used, objects)
		earlier := recognise(round.used, stored, lines)
		if forced != nil || !offerAgain(round.used, earlier, stored, offered) {
			l.remember(round, earlier, stored)
			return objects, nil
		} else if attempt >= maxRounds {
			return nil, errors.New("the chart's random values move to other fields at each render, so they cannot be kept")
		}
	}
}

// recognise finds the stored draw that each used one is, the surest signs first.
func recognise(used []*Draw, stored []Draw, lines []string) map[*Draw]*Draw {
	earlier, isTaken := map[*Draw]*Draw{}, make([]bool, len(stored))
	// hasStayed says that another turn of the same loop is where it was, and so that this one is a new item.
	hasStayed := func(now *Draw) bool {
		return slices.ContainsFunc(used, func(other *Draw) bool {
			then := earlier[other]
			return then != nil && other.Template == now.Template && other.Line == now.Line && overlap(other.Paths, now.Paths) &&
				(other.sharesPlace(then) || overlap(other.Labels, then.Labels))
		})
	}
	signs := []func(now, then *Draw) bool{
		func(now, then *Draw) bool {
			return !then.IsDormant && now.sharesPlace(then) && overlap(now.Labels, then.Labels)
		},
		func(now, then *Draw) bool { return overlap(now.Labels, then.Words) && overlap(then.Labels, now.Words) },
		func(now, then *Draw) bool { return now.sharesPlace(then) && now.position() == then.position() },
		func(now, then *Draw) bool { return now.sharesPlace(then) },
		// An object was renamed. But a loop's new item must not get the password of one that has left.
		func(now, then *Draw) bool {
			isUntold := len(now.Places)+len(now.Labels)+len(then.Places)+len(then.Labels) == 0
			isAlike := now.isUnseen() || len(then.Paths) == 0 || overlap(now.Paths, then.Paths) && (isUntold || !hasStayed(now))
			return now.position() == then.position() && (then.isUnseen() || !then.IsDormant && isAlike)
		},
		// A new version of the chart has edited the line, or moved it to another file.
		func(now, then *Draw) bool {
			return !then.IsDormant && now.Template == then.Template && !slices.Contains(lines, then.Line)
		},
		func(now, then *Draw) bool {
			return !then.IsDormant && now.Line == then.Line && now.Nth == then.Nth && then.isUnseen()
		},
	}
	for _, sign := range signs {
		for _, now := range used {
			for i := 0; i < len(stored) && earlier[now] == nil; i++ {
				if then := &stored[i]; !isTaken[i] && now.Function == then.Function && now.Arguments == then.Arguments && sign(now, then) {
					earlier[now], isTaken[i] = then, true
				}
			}
		}
	}
	return earlier
}

// offerAgain sets the results for another round, and says whether any differs from this round's.
func offerAgain(used []*Draw, earlier map[*Draw]*Draw, stored []Draw, offered map[string][]string) (differs bool) {
	for _, draw := range used {
		isAnothers := func(other Draw) bool { return other.key() == draw.key() && slices.Equal(other.Parts, draw.Parts) }
		if then := earlier[draw]; then != nil {
			offered[draw.key()], differs = then.Parts, differs || !slices.Equal(then.Parts, draw.Parts)
		} else if offered[draw.key()] != nil && slices.ContainsFunc(stored, isAnothers) {
			differs = true
			delete(offered, draw.key())
		} else {
			offered[draw.key()] = draw.Parts
		}
	}
	return differs
}

func (l *Ledger) remember(round *round, earlier map[*Draw]*Draw, stored []Draw) {
	l.Draws, l.askedTime = nil, round.askedTime
	isInUse := map[*Draw]bool{}
	for _, draw := range round.used {
		l.Draws, isInUse[earlier[draw]] = append(l.Draws, *draw), true
	}
	for i := range stored {
		if draw := stored[i]; !isInUse[&stored[i]] && len(l.Draws) < len(round.used)+maxDormant {
			draw.IsDormant = true
			l.Draws = append(l.Draws, draw)
		}
	}
}

// Otherwise gives functions whose every result differs from the ledger's, to show which fields depend on chance.
func (l *Ledger) Otherwise() template.FuncMap {
	later := l.Time.AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second + time.Millisecond)
	return (&round{time: later.In(time.FixedZone("X", 3600)), isSham: true}).funcs()
}

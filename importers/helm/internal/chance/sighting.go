package chance

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
)

const (
	// minTraced is the length below which a value would be seen where it is not.
	minTraced = 4
	maxPlaces = 8
)

// sighting is a part of a draw, seen in a field of the output.
type sighting struct {
	draw *Draw
	part int
	id   object.ID
	path string
	// text is the field after layer rounds of base64 decoding, and has the part from start to end.
	layer      int
	text       string
	start, end int
}

// before is the text on the part's line that comes before it.
func (s sighting) before() string {
	return s.text[strings.LastIndex(s.text[:s.start], "\n")+1 : s.start]
}

func (s sighting) place() string { return object.Digest(s.id.String(), s.path, s.before())[:16] }

// sightings come field by field, and from left to right.
func sightings(draws []*Draw, objects []object.Object) (all []sighting) {
	var wanted []sighting
	for _, draw := range draws {
		for i, part := range draw.Parts {
			if part = strings.TrimSpace(part); len(part) >= minTraced {
				for _, spelling := range slices.Compact([]string{part, strings.ToLower(part), strings.ToUpper(part)}) {
					wanted = append(wanted, sighting{draw: draw, part: i, text: spelling})
				}
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	for _, o := range objects {
		for _, leaf := range object.Leaves(o.Body) {
			first := len(all)
			for layer, text := range object.Layers(leaf.Value) {
				for _, w := range wanted {
					if start := strings.Index(text, w.text); start >= 0 {
						all = append(all, sighting{w.draw, w.part, o.ID, leaf.Path, layer, text, start, start + len(w.text)})
					}
				}
			}
			slices.SortStableFunc(all[first:], func(a, b sighting) int { return cmp.Compare(a.start, b.start) })
		}
	}
	return all
}

// Holders lists the objects in which a draw is seen.
func (l *Ledger) Holders(objects []object.Object) map[object.ID]bool {
	holders := map[object.ID]bool{}
	for _, sighting := range sightings(l.inUse(), objects) {
		holders[sighting.id] = true
	}
	return holders
}

func (l *Ledger) inUse() (draws []*Draw) {
	for i := range l.Draws {
		if !l.Draws[i].IsDormant {
			draws = append(draws, &l.Draws[i])
		}
	}
	return draws
}

// Learn reads from live objects what was drawn when they were made, for the next render to use.
// objects are the last render's. It says whether it found anything.
func (l *Ledger) Learn(objects []object.Object, live map[object.ID]object.Map) bool {
	all := sightings(l.inUse(), objects)
	// A password that was changed by hand was changed in its Secret; and a value in another case has lost something.
	rank := func(s sighting) (rank int) {
		if s.text[s.start:s.end] != strings.TrimSpace(s.draw.Parts[s.part]) {
			rank += 2
		}
		if s.id.Kind != object.Secret {
			rank++
		}
		return rank
	}
	slices.SortStableFunc(all, func(a, b sighting) int { return cmp.Compare(rank(a), rank(b)) })

	l.forced = map[string][]string{}
	var learnt []string
	for _, s := range all {
		parts := l.forced[s.draw.position()]
		layers := object.Layers(object.ByPath(live[s.id])[s.path])
		if parts != nil && parts[s.part] != "" || len(layers) <= s.layer {
			continue
		}
		found := s.counterpart(layers[s.layer], strings.NewReplacer(learnt...).Replace(s.before()))
		if found == "" || !functions[s.draw.Function].admits(found) {
			continue
		}
		if parts == nil {
			parts = make([]string, len(s.draw.Parts))
		}
		parts[s.part], l.forced[s.draw.position()] = found, parts
		learnt = append(learnt, s.draw.Parts[s.part], found)
	}
	maps.DeleteFunc(l.forced, func(_ string, parts []string) bool { return parts[0] == "" })
	if len(l.forced) == 0 {
		l.forced = nil
	}
	return l.forced != nil
}

// counterpart finds what stands in the part's place in another render of the same field, or "".
func (s sighting) counterpart(theirs, before string) string {
	lines := strings.SplitAfterN(theirs, "\n", strings.Count(s.text[:s.start], "\n")+1)
	rest, ok := strings.CutPrefix(lines[len(lines)-1], before)
	after, length := s.text[s.end:], s.end-s.start
	switch {
	case !ok:
		return ""
	case functions[s.draw.Function] == pemBlock:
		return firstPEM(rest)
	case after == "":
		return rest
	case len(rest) > length && rest[length] == after[0]:
		return rest[:length]
	}
	return ""
}

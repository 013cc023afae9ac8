package chance

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"windlass.dev/helm/internal/object"
)

const (
	// minTraced is the length below which a value would be seen where it is not.
	minTraced = 4
	// minSure is the length below which that still happens now and then, above all in a checksum.
	minSure     = 8
	minChecksum = 20
	maxTraces   = 128
	maxPlaces   = 8
	// maxWords before a value are enough to reach the name of whoever it is for.
	maxWords = 6
	namePath = "/metadata/name"
)

// Field is one leaf of an object.
type Field struct {
	ID   object.ID
	Path string
}

// sighting is a part of a draw, seen in a field of the output.
type sighting struct {
	Field
	draw      *Draw
	part      int
	isDerived bool
	// text is the field after layer rounds of base64 decoding, and has the part from start to end.
	layer      int
	text       string
	start, end int
}

func (s sighting) seen() string { return s.text[s.start:s.end] }

// before is the text on the part's line that comes before it.
func (s sighting) before() string {
	return s.text[strings.LastIndex(s.text[:s.start], "\n")+1 : s.start]
}

func isByChance(text string, start int, seen string) bool {
	const hex = "0123456789abcdef"
	if len(seen) >= minSure || strings.Trim(seen, hex) != "" {
		return false
	}
	return len(text)-len(strings.TrimRight(text[:start], hex))-len(strings.TrimLeft(text[start:], hex)) >= minChecksum
}

// sightings come field by field, and from left to right.
func sightings(draws []*Draw, objects []object.Object) (all []sighting) {
	if len(draws) == 0 {
		return nil
	}
	for _, o := range objects {
		for _, leaf := range object.Leaves(o.Body) {
			first, layers := len(all), object.Layers(leaf.Value)
			for _, draw := range draws {
				var parts []int
				for _, t := range draw.traces {
					for layer, text := range layers {
						if start := strings.Index(text, t.text); start >= 0 && !isByChance(text, start, t.text) && !slices.Contains(parts, t.part) && (!t.isDerived || parts == nil) {
							parts = append(parts, t.part)
							all = append(all, sighting{Field{o.ID, leaf.Path}, draw, t.part, t.isDerived, layer, text, start, start + len(t.text)})
						}
					}
				}
			}
			slices.SortStableFunc(all[first:], func(a, b sighting) int { return cmp.Compare(a.start, b.start) })
		}
	}
	return all
}

// namePatterns has an expression for each name with a random part.
func namePatterns(all []sighting) map[object.ID]string {
	patterns, ends := map[object.ID]string{}, map[object.ID]int{}
	for _, s := range all {
		if s.Path == namePath && s.layer == 0 && s.start >= ends[s.ID] {
			patterns[s.ID] += regexp.QuoteMeta(s.text[ends[s.ID]:s.start]) + strings.Repeat(".", s.end-s.start)
			ends[s.ID] = s.end
		}
	}
	for id := range patterns {
		patterns[id] = "^" + patterns[id] + regexp.QuoteMeta(id.Name[ends[id]:]) + "$"
	}
	return patterns
}

// RandomNames tells, for each object with a random part in its name, which names it might have had.
func (l *Ledger) RandomNames(objects []object.Object) map[object.ID]*regexp.Regexp {
	names := map[object.ID]*regexp.Regexp{}
	for id, pattern := range namePatterns(sightings(l.inUse(), objects)) {
		if compiled, err := regexp.Compile(pattern); err == nil {
			names[id] = compiled
		}
	}
	return names
}

// locate notes in each draw where it is seen, in terms that do not depend on any draw's result.
func locate(draws []*Draw, objects []object.Object) {
	all := sightings(draws, objects)
	patterns := namePatterns(all)
	places, words := make([]string, len(all)), make([][]string, len(all))
	// count is of the draws that have a place or a word. One that several have tells none of them from the others.
	count, from := map[string]int{}, 0
	for i, s := range all {
		id := s.ID
		id.Name = cmp.Or(patterns[id], id.Name)
		if i == 0 || all[i-1].Field != s.Field || all[i-1].layer != s.layer {
			from = 0
		} else if all[i-1].end <= s.start {
			from = all[i-1].end
		}
		isApart := func(c rune) bool {
			return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("._-", c)
		}
		for _, word := range slices.Backward(strings.FieldsFunc(s.text[min(from, s.start):s.start], isApart)) {
			if word = object.Digest(id.String(), s.Path, "word", word)[:12]; len(words[i]) < maxWords && !slices.Contains(words[i], word) {
				words[i] = append(words[i], word)
			}
		}
		places[i] = object.Digest(id.String(), s.Path, s.before())[:16]
		// Draws that end up as one text differ only in their order.
		if i == 0 || all[i-1].Field != s.Field || all[i-1].seen() != s.seen() || s.draw.Line != all[i-1].draw.Line {
			for _, sign := range append([]string{places[i]}, words[i]...) {
				count[sign]++
			}
		}
	}
	for i, s := range all {
		if draw := s.draw; len(draw.Paths) < maxPlaces {
			draw.Paths, draw.Words = append(draw.Paths, object.Digest(s.ID.Kind.Kind, s.Path)[:12]), append(draw.Words, words[i]...)
			if s.isDerived && slices.ContainsFunc(all, func(other sighting) bool {
				return other.draw == draw && other.Field != s.Field && len(other.seen()) >= minSure && (!other.isDerived || sharers(all, other) < sharers(all, s))
			}) {
				// A checksum of several values.
				draw.Words = draw.Words[:len(draw.Words)-len(words[i])]
				continue
			}
			if count[places[i]] == 1 || sharers(all, s) > 1 {
				draw.Places = append(draw.Places, places[i])
			}
			if at := slices.IndexFunc(words[i], func(word string) bool { return count[word] == 1 }); at >= 0 {
				draw.Labels = append(draw.Labels, words[i][at])
			}
		}
	}
}

// sharers counts the draws that are seen as this very text.
func sharers(all []sighting, s sighting) (count int) {
	for _, other := range all {
		if other.start == s.start && other.end == s.end && other.Field == s.Field {
			count++
		}
	}
	return count
}

// Holders lists the objects in which a draw is seen.
func (l *Ledger) Holders(objects []object.Object) map[object.ID]bool {
	holders := map[object.ID]bool{}
	for _, sighting := range sightings(l.inUse(), objects) {
		holders[sighting.ID] = true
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

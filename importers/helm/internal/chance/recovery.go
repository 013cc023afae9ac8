package chance

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"

	"windlass.dev/helm/internal/object"
)

// maxEscape is the most bytes that an encoding makes of one.
const maxEscape = 6

// pairing is a sighting with what the live object has in its place.
type pairing struct {
	sighting
	// field is the live one at the same layer, theirs the text in it, and value what that stands for. Each may be "".
	field, theirs, value string
	losesCase            bool
}

func (l *Ledger) pairings(objects []object.Object, live map[object.ID]object.Map) (all []pairing) {
	var earlier []string
	for _, s := range sightings(l.inUse(), objects) {
		layers := object.Layers(object.ByPath(live[s.ID])[s.Path])
		if len(layers) <= s.layer {
			continue
		}
		if len(all) > 0 && all[len(all)-1].Field != s.Field {
			earlier = nil
		}
		p := pairing{sighting: s, field: layers[s.layer]}
		if rest, ok := p.anchor(strings.NewReplacer(earlier...).Replace(s.before())); ok {
			p.read(rest)
		}
		if all = append(all, p); p.theirs != "" {
			earlier = append(earlier, s.seen(), p.theirs)
		}
	}
	return all
}

// anchor gives the live field from where the part should start.
func (p pairing) anchor(before string) (string, bool) {
	lines := strings.SplitAfterN(p.field, "\n", strings.Count(p.text[:p.start], "\n")+1)
	if rest, ok := strings.CutPrefix(lines[len(lines)-1], before); ok {
		return rest, true
	}
	// Other text has changed, so it goes by the shortest run of whole words that both have once.
	isInWord := func(c byte) bool { return unicode.IsLetter(rune(c)) || unicode.IsDigit(rune(c)) }
	before = "\n" + before
	for at := len(before) - 2; at >= 0; at-- {
		if lead := before[at:]; !isInWord(lead[0]) && isInWord(lead[1]) && strings.Count("\n"+p.text, lead) == 1 && strings.Count("\n"+p.field, lead) == 1 {
			_, rest, _ := strings.Cut("\n"+p.field, lead)
			return rest, true
		}
	}
	return "", false
}

// read takes a value of the same length as ours, the one after which the field goes on most like ours.
func (p *pairing) read(rest string) {
	ours, after := p.draw.written(p.part), p.text[p.end:]
	if p.isDerived {
		ours = p.seen()
	} else if functions[p.draw.Function] == pemBlock {
		if p.seen() != ours {
			rest = strings.ReplaceAll(rest, `\n`, "\n")
		}
		p.value = firstPEM(rest)
		return
	}
	best := 0
	for _, e := range encodings {
		if e.spell(ours) != p.seen() {
			continue
		}
		for end := len(ours); end <= min(len(rest), maxEscape*len(ours)); end++ {
			if alike := commonStart(rest[end:]+"\x00", after+"\x00"); alike > best && len(e.undo(rest[:end])) == len(ours) {
				best, p.theirs, p.value, p.losesCase = alike, rest[:end], e.undo(rest[:end]), e.losesCase
			}
		}
	}
	if best == 0 {
		// It was set by hand, or its length is by chance too.
		line, _, _ := strings.Cut(after, "\n")
		theirs, _, _ := strings.Cut(rest, "\n")
		if after == "" {
			theirs = rest
		}
		if theirs, ok := strings.CutSuffix(theirs, line); ok {
			if p.theirs = theirs; strings.EqualFold(strings.TrimSpace(ours), strings.TrimSpace(p.seen())) {
				p.value = theirs
			}
		}
	}
	if p.isDerived {
		p.value = ""
	}
}

func commonStart(a, b string) (length int) {
	for length < min(len(a), len(b)) && a[length] == b[length] {
		length++
	}
	return length
}

// Learn reads from live objects what was drawn when they were made, for the next render to use.
// objects are the last render's. It says whether it found anything new.
func (l *Ledger) Learn(objects []object.Object, live map[object.ID]object.Map) (isNew bool) {
	all := l.pairings(objects, live)
	// A password that was changed by hand was changed in its Secret; and a value in another case has lost something.
	rank := func(p pairing) (rank int) {
		if p.losesCase {
			rank += 2
		}
		if p.ID.Kind != object.Secret {
			rank++
		}
		return rank
	}
	slices.SortStableFunc(all, func(a, b pairing) int { return cmp.Compare(rank(a), rank(b)) })

	l.forced = map[string][]string{}
	for _, p := range all {
		parts := l.forced[p.draw.position()]
		if parts != nil && parts[p.part] != "" || p.value == "" || !functions[p.draw.Function].admits(p.value) {
			continue
		}
		if parts == nil {
			parts = make([]string, len(p.draw.Parts))
		}
		parts[p.part], l.forced[p.draw.position()] = p.value, parts
	}
	maps.DeleteFunc(l.forced, func(_ string, parts []string) bool { return parts[0] == "" })
	isNew = slices.ContainsFunc(l.inUse(), func(draw *Draw) bool {
		parts := l.forced[draw.position()]
		return parts != nil && !slices.Equal(parts, draw.Parts)
	})
	if !isNew {
		l.forced = nil
	}
	return isNew
}

// Use is a draw, as one field shows it.
type Use struct {
	Field
	// Draw is a digest of its result.
	Draw string
	// Ours is the text in the render, and Theirs that in the live object, or "" if it is not known.
	Ours, Theirs string
}

func (s sighting) use() Use {
	return Use{Field: s.Field, Draw: object.Digest(s.draw.Parts), Ours: s.seen()}
}

// Uses lists those in the last render's objects.
func (l *Ledger) Uses(objects []object.Object) (uses []Use) {
	for _, s := range sightings(l.inUse(), objects) {
		uses = append(uses, s.use())
	}
	return uses
}

// StandIns lists the uses of the draws that could not be read back: the live objects were made with others.
func (l *Ledger) StandIns(objects []object.Object, live map[object.ID]object.Map) (uses []Use) {
	all, isKnown := l.pairings(objects, live), map[*Draw]bool{}
	for _, p := range all {
		// A certificate may be replaced.
		isKnown[p.draw] = isKnown[p.draw] || strings.Contains(p.field, p.seen()) || functions[p.draw.Function] == pemBlock && !p.isDerived
	}
	for _, p := range all {
		if use := p.use(); !isKnown[p.draw] {
			use.Theirs = p.theirs
			uses = append(uses, use)
		}
	}
	return uses
}

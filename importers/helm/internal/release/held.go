package release

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"windlass.dev/helm/internal/object"
)

// heldField keeps a value that was taken over and that no draw explains, such as the checksum of a password that Helm
// drew and threw away. It holds for as long as the chart gives the same there.
type heldField struct {
	ID   object.ID `json:"id"`
	Path string    `json:"path"`
	// Rendered is a digest of what the chart gives.
	Rendered string          `json:"rendered"`
	Value    json.RawMessage `json:"value"`
	// IsTraced says that the random parts of it are known, and so can be carried over.
	IsTraced bool `json:"isTraced,omitempty"`
}

// toHold finds the fields that differ from the live ones only by chance. others are objects as chance might have had them.
func toHold(objects, others []object.Object, live map[object.ID]object.Map) (held []heldField) {
	for _, other := range others {
		at := slices.IndexFunc(objects, func(o object.Object) bool { return o.ID == other.ID })
		if at < 0 || live[other.ID] == nil {
			continue
		}
		alternatives, theirs := object.ByPath(other.Body), object.ByPath(live[other.ID])
		for _, leaf := range object.Leaves(objects[at].Body) {
			ours, alternative, their := leaf.Value, alternatives[leaf.Path], theirs[leaf.Path]
			if alternative != nil && their != nil && ours != alternative && ours != their && differsByChance(ours, alternative, their) {
				// It has just been read from JSON.
				value, _ := json.Marshal(their)
				held = append(held, heldField{ID: other.ID, Path: leaf.Path, Rendered: object.Digest(ours), Value: value})
			}
		}
	}
	return held
}

// differsByChance says whether theirs has all that ours and the alternative have in common, line by line if it can.
func differsByChance(ours, alternative, theirs any) bool {
	values := []any{ours, alternative, theirs}
	depth := min(len(object.Layers(ours)), len(object.Layers(alternative)), len(object.Layers(theirs)))
	if depth == 0 {
		return true
	}
	var lines [3][]string
	for i, value := range values {
		lines[i] = strings.Split(object.Layers(value)[depth-1], "\n")
	}
	if len(lines[0]) != len(lines[1]) || len(lines[0]) != len(lines[2]) {
		return hasCommonEnds(strings.Join(lines[0], "\n"), strings.Join(lines[1], "\n"), strings.Join(lines[2], "\n"))
	}
	for i := range lines[0] {
		if !hasCommonEnds(lines[0][i], lines[1][i], lines[2][i]) {
			return false
		}
	}
	return true
}

// hasCommonEnds counts whole words only, since two random values may start or end alike.
func hasCommonEnds(ours, alternative, theirs string) bool {
	if ours == alternative {
		return theirs == ours
	}
	start, end, shortest := 0, 0, min(len(ours), len(alternative))
	for start < shortest && ours[start] == alternative[start] {
		start++
	}
	for end < shortest-start && ours[len(ours)-1-end] == alternative[len(alternative)-1-end] {
		end++
	}
	isInWord := func(c rune) bool { return !unicode.IsSpace(c) && !strings.ContainsRune(`:@"',`, c) }
	return strings.HasPrefix(theirs, strings.TrimRightFunc(ours[:start], isInWord)) &&
		strings.HasSuffix(theirs, strings.TrimLeftFunc(ours[len(ours)-end:], isInWord))
}

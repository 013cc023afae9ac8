package release

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
)

func has(objects []object.Object, id object.ID) bool {
	return slices.ContainsFunc(objects, func(o object.Object) bool { return o.ID.String() == id.String() })
}

// mayBe says whether other is what id would be by another draw.
func mayBe(id object.ID, name *regexp.Regexp, other object.ID) bool {
	isNamesake := name.MatchString(other.Name)
	other.Name = id.Name
	return isNamesake && other.String() == id.String()
}

// earlierNames finds, for the objects with random names, the one among known that each must be.
func (r *renderer) earlierNames(objects, known []object.Object) map[object.ID]object.ID {
	names, claims := map[object.ID]object.ID{}, map[object.ID]int{}
	for id, name := range r.state.Chance.RandomNames(objects) {
		var matches []object.ID
		for _, other := range known {
			if !has(known, id) && mayBe(id, name, other.ID) && !has(objects, other.ID) && !slices.Contains(matches, other.ID) {
				matches = append(matches, other.ID)
				claims[other.ID]++
			}
		}
		if len(matches) == 1 {
			names[id] = matches[0]
		}
	}
	for id, earlier := range names {
		if claims[earlier] > 1 {
			delete(names, id)
		}
	}
	return names
}

// checkNoneIsLeftOut fails rather than have an object deleted, or made a second time, for want of the memory of its name.
// randomNames are those of the render, before any was carried over.
func (r *renderer) checkNoneIsLeftOut(items []item, randomNames map[object.ID]*regexp.Regexp) error {
	children, err := r.allChildren()
	if err != nil {
		return err
	}
	isIn := func(items []item, id object.ID) bool {
		return slices.ContainsFunc(items, func(i item) bool { return i.ID.String() == id.String() })
	}
	var left []string
	isRefused := false
	note := func(o object.Object) {
		name := o.ID.Kind.Kind + "/" + o.ID.Name
		if !isIn(items, o.ID) && !slices.Contains(left, name) && !(isRun(o.ID.Kind) && render.HookOf(o.Body) != nil) {
			left, isRefused = append(left, name), isRefused || !r.mayLose(name)
		}
	}
	for _, child := range children {
		isUnexplained := r.state.isLost
		for id, name := range randomNames {
			isUnexplained = isUnexplained || mayBe(id, name, child.ID) && r.state.rendering != nil && !isIn(r.state.rendering.Items, child.ID)
		}
		stays := isKept(child) || object.Annotation(child.Body, retainedMark)+object.Annotation(child.Body, cleanedUpMark) != ""
		if isUnexplained && !stays && child.ID != r.stateID() && object.At(child.Body, "metadata", "deletionTimestamp") == nil {
			note(child)
		}
	}
	for _, o := range r.renamedFromHelm {
		note(o)
	}
	if isRefused {
		return r.lost(fmt.Sprintf("the release has no memory of %s, which the chart does not render now and which would go", strings.Join(left, " and ")), left)
	}
	return nil
}

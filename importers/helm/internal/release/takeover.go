package release

import (
	"cmp"
	"slices"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

// maxLearnings is enough for a name, a password in the object of that name, and a hash of the password.
const maxLearnings = 3

// inherit is the first render of a release that has no memory. Its objects may exist all the same: they are Helm's, were
// retained, or the memory was lost. What chance gave them then is read back from them.
func (r *renderer) inherit() ([]object.Object, error) {
	s, ownRevision := r.state, r.state.Revision
	helmRevision, recorded, err := r.helmRecord()
	if err != nil {
		return nil, err
	}
	s.Revision = max(helmRevision, ownRevision)
	objects, err := r.objects()
	if helmRevision == 0 && !s.Chance.WasUsed() && len(r.lookups.answered) == 0 || err != nil {
		return objects, err
	}
	children, err := r.allChildren()
	if err != nil {
		return nil, err
	}
	known := slices.Concat(children, recorded)
	// A name that is read back shows which object to read more from.
	var live map[object.ID]object.Map
	for attempt := 1; ; attempt++ {
		if live, err = r.existing(objects, known, helmRevision > 0); err != nil {
			return nil, err
		} else if attempt > maxLearnings || !s.Chance.Learn(objects, live) {
			break
		} else if objects, err = r.objects(); err != nil {
			return nil, err
		}
	}
	s.Awaited = nil
	for _, o := range objects {
		if s.Awaited == nil && live[o.ID]["kind"] != nil && !isManaged(live[o.ID]) && render.HookOf(o.Body) == nil {
			o.ID.Name = object.Text(live[o.ID], "metadata", "name")
			s.Awaited = &o.ID
		}
	}
	if s.Awaited != nil {
		s.AdoptedRevision = helmRevision
	} else if s.Revision != ownRevision {
		// Helm's record has outlived its objects.
		s.Revision = ownRevision
		if objects, err = r.objects(); err != nil {
			return nil, err
		}
	}
	if len(live)+len(recorded) == 0 {
		return objects, nil
	}
	others := r.otherwise(objects)
	s.Held, s.Carried = toHold(objects, others, live), nil
	for _, use := range s.Chance.StandIns(objects, live) {
		s.Carried = append(s.Carried, carried{use.Draw, use.Ours, use.Theirs})
	}
	for _, use := range s.Chance.Uses(objects) {
		for i, field := range s.Held {
			s.Held[i].IsTraced = field.IsTraced || field.ID == use.ID && field.Path == use.Path
		}
	}
	for _, earlier := range recorded {
		isSuccessor := func(o object.Object) bool {
			return o.ID.Kind == earlier.ID.Kind && others != nil && !has(others, o.ID) && !has(known, o.ID) && live[o.ID] == nil && !r.lookups.foundChildren[o.ID]
		}
		if len(children) == 0 && slices.ContainsFunc(objects, isSuccessor) {
			r.renamedFromHelm = append(r.renamedFromHelm, earlier)
		}
	}
	return objects, r.lookups.failure
}

// existing reads the objects that may hold a random value. Each read starts a watch, so those that seldom do are read
// only if another is found. Of one with a random name that is among known, and cannot be read, it gives that name.
func (r *renderer) existing(objects, known []object.Object, areExpected bool) (map[object.ID]object.Map, error) {
	live, holders := map[object.ID]object.Map{}, r.state.Chance.Holders(objects)
	names := r.earlierNames(objects, known)
	for id, earlier := range names {
		live[id] = object.Map{"metadata": object.Map{"name": earlier.Name}}
	}
	isLikely := func(o object.Object) bool {
		return holders[o.ID] || o.ID.Kind == object.Secret || object.At(o.Body, "spec", "template") != nil
	}
	hasLikely := slices.ContainsFunc(objects, isLikely)
	for _, likely := range []bool{true, false} {
		for _, o := range objects {
			if isLikely(o) != likely || r.settings.Reads.Find(o.ID.Kind) == nil || r.isElsewhere(o.ID) {
				continue
			}
			found, err := r.read(cmp.Or(names[o.ID], o.ID), false)
			if err != nil {
				return nil, err
			} else if found != nil {
				live[o.ID] = found
			}
		}
		if len(live) == 0 && hasLikely && !areExpected {
			break
		}
	}
	return live, nil
}

// otherwise is the chart as another install would have rendered it, or nil if there is no telling.
func (r *renderer) otherwise(objects []object.Object) []object.Object {
	r.lookups.hidden = map[object.ID]bool{}
	defer func() { r.lookups.hidden = nil }()
	for _, o := range objects {
		r.lookups.hidden[o.ID] = true
	}
	for range 2 {
		if output, err := r.run(1, r.state.Chance.Otherwise()); err == nil {
			return output.Objects
		}
		r.lookups.hidden = nil
	}
	return nil
}

// followTakeOver starts afresh if, before the adoption, the values are corrected or the objects are removed.
func (p *pass) followTakeOver(s *state) error {
	if s.Awaited == nil {
		return nil
	}
	var live object.Map
	if p.settings.Reads.Find(s.Awaited.Kind) != nil && !p.isElsewhere(*s.Awaited) {
		var err error
		if live, err = p.read(*s.Awaited, true); err != nil {
			return err
		}
	}
	if isManaged(live) {
		s.Awaited = nil
	} else if p.ctx.Phase == windlass.Active && (live == nil || s.Source != p.source()) {
		fresh := p.newState()
		if s.AdoptedRevision == 0 {
			fresh.Revision = s.Revision
		}
		*s = *fresh
	}
	return nil
}

package release

import (
	"slices"
	"strconv"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

// inherit is the first render of a release that has no memory. Its objects may exist all the same: they are Helm's, were
// retained, or the memory was lost. What chance gave them then is read back from them.
func (r *renderer) inherit() ([]object.Object, error) {
	s, ownRevision := r.state, r.state.Revision
	helmRevision, err := r.helmRevision()
	if err != nil {
		return nil, err
	}
	s.Revision = max(helmRevision, ownRevision)
	objects, err := r.objects()
	if helmRevision == 0 && !s.Chance.WasUsed() && len(r.lookups.answered) == 0 || err != nil {
		return objects, err
	}
	live, err := r.existing(objects, helmRevision > 0)
	if err != nil {
		return nil, err
	}
	s.Awaited = nil
	for _, o := range objects {
		if s.Awaited == nil && live[o.ID] != nil && !isManaged(live[o.ID]) && render.HookOf(o.Body) == nil {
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
	if len(live) == 0 {
		return objects, nil
	}
	if s.Chance.Learn(objects, live) {
		if objects, err = r.objects(); err != nil {
			return nil, err
		}
	}
	s.Held = toHold(objects, r.otherwise(objects), live)
	return objects, r.lookups.failure
}

// helmRevision is that of the Helm release of this name, or 0.
func (p *pass) helmRevision() (revision int, _ error) {
	selector := &windlass.LabelSelector{MatchLabels: map[string]string{"owner": "helm", "name": p.parent.Name, "status": "deployed"}}
	records, err := windlass.KindOf[windlass.Object[windlass.Empty, windlass.Empty]]("v1", "Secret").
		Read(p.ctx, windlass.Query{Namespace: p.parent.Namespace, LabelSelector: selector, Unwatched: true})
	for _, record := range records {
		number, _ := strconv.Atoi(record.Labels["version"])
		revision = max(revision, number)
	}
	return revision, err
}

// existing reads the objects that may hold a random value. Each read starts a watch, so those that seldom do are read
// only if another is found.
func (r *renderer) existing(objects []object.Object, areExpected bool) (map[object.ID]object.Map, error) {
	live, holders := map[object.ID]object.Map{}, r.state.Chance.Holders(objects)
	isLikely := func(o object.Object) bool {
		return holders[o.ID] || o.ID.Kind == object.Secret || object.At(o.Body, "spec", "template") != nil
	}
	hasLikely := slices.ContainsFunc(objects, isLikely)
	for _, likely := range []bool{true, false} {
		for _, o := range objects {
			if isLikely(o) != likely || r.settings.Reads.Find(o.ID.Kind) == nil || r.isElsewhere(o.ID) {
				continue
			}
			found, err := r.read(o.ID, false)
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

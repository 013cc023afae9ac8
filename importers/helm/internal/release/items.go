package release

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

// item is a rendered object, with how it is to be managed.
type item struct {
	ID object.ID `json:"id"`
	// Body is nil for a hook that the chart no longer renders. Helm would leave it, so it is kept as it is.
	Body json.RawMessage `json:"body,omitempty"`
	Hook *render.Hook    `json:"hook,omitempty"`
	// IsAlsoRegular is for a hook that the chart renders as a regular object too.
	IsAlsoRegular bool `json:"isAlsoRegular,omitempty"`
	// HookBody is the hook's content then, if it is another. It holds until the hooks that come first have run.
	HookBody json.RawMessage `json:"hookBody,omitempty"`
	IsSeed   bool            `json:"isSeed,omitempty"`
	Retain   bool            `json:"retain,omitempty"`
	Yielded  []string        `json:"yielded,omitempty"`
}

func (p *pass) itemise(into *rendering, objects, seeds []object.Object) error {
	listed := map[object.ID]int{}
	for _, o := range objects {
		if o.ID.Kind.Kind == "CustomResourceDefinition" {
			into.Defined = append(into.Defined, render.DefinedKinds(o.Body)...)
			continue
		}
		next, err := p.itemOf(o, objects)
		if err != nil {
			return err
		}
		next.IsSeed = slices.ContainsFunc(seeds, func(seed object.Object) bool { return seed.ID == o.ID })
		if at, isListed := listed[next.ID]; isListed {
			into.Items[at] = join(into.Items[at], next)
		} else {
			listed[next.ID], into.Items = len(into.Items), append(into.Items, next)
		}
	}
	children, err := p.allChildren()
	for _, child := range children {
		hook := render.HookOf(child.Body)
		if _, isListed := listed[child.ID]; !isListed && hook != nil && !hook.IsTransient && !isRun(child.ID.Kind) {
			into.Items = append(into.Items, item{ID: child.ID})
		}
	}
	return err
}

func (p *pass) itemOf(o object.Object, all []object.Object) (item, error) {
	access := p.settings.Children.Find(o.ID.Kind)
	if access == nil {
		message := fmt.Sprintf("the chart renders %s %s; import it again with --child %s", o.ID.Kind.Kind, o.ID.Name, o.ID.Kind)
		return item{}, windlass.Stalled("UndeclaredKind", message)
	}
	if !p.isElsewhere(o.ID) {
		o.ID.Namespace = p.parent.Namespace
	} else if !access.AnyNamespace {
		return item{}, otherNamespace("puts", o.ID)
	}
	body, err := json.Marshal(o.Body)
	next := item{ID: o.ID, Body: body, Hook: render.HookOf(o.Body), Yielded: slices.Concat(access.Yielded, leftToOthers(o, all))}
	// Helm does not delete a hook with its release, and charts count on that for their data.
	next.Retain = isKept(o) || holdsData(o.ID.Kind) && next.Hook != nil && !next.Hook.IsTransient
	return next, err
}

// join is for two objects of one name. The later one's content counts, or the regular one's.
func join(earlier, later item) item {
	if earlier.Hook == nil && later.Hook == nil {
		return later
	} else if earlier.Hook == nil {
		earlier, later = later, earlier
	}
	hook := *earlier.Hook
	if later.Hook == nil {
		if later.IsAlsoRegular = true; contentOf(earlier) != contentOf(later) {
			later.HookBody = earlier.Body
		}
	} else {
		hook.Events, hook.Weight = slices.Concat(hook.Events, later.Hook.Events), min(hook.Weight, later.Hook.Weight)
		hook.IsTransient = hook.IsTransient && later.Hook.IsTransient
	}
	if earlier.IsAlsoRegular {
		later = earlier
	}
	later.Hook = &hook
	return later
}

// contentOf is a digest of all but the metadata.
func contentOf(i item) string {
	body, _ := object.Decode(i.Body)
	delete(object.Fields(body), "metadata")
	return object.Digest(body)
}

// leftToOthers are fields that charts set and other controllers change. Helm writes too seldom to fight over them.
func leftToOthers(o object.Object, all []object.Object) (pointers []string) {
	scales := func(scaler object.Object) bool {
		target := object.Fields(scaler.Body, "spec", "scaleTargetRef")
		return scaler.ID.Namespace == o.ID.Namespace && target["name"] == o.ID.Name && cmp.Or(object.Text(target, "kind"), "Deployment") == o.ID.Kind.Kind
	}
	if object.At(o.Body, "spec", "replicas") != nil && slices.ContainsFunc(all, scales) {
		pointers = append(pointers, "/spec/replicas")
	}
	// A newline in base64, which older servers needed until the real authority was filled in.
	isPlaceholder := func(webhook any) bool { return object.Text(webhook, "clientConfig", "caBundle") == "Cg==" }
	if slices.ContainsFunc(object.Items(o.Body, "webhooks"), isPlaceholder) {
		pointers = append(pointers, "/webhooks/*/clientConfig/caBundle")
	}
	return pointers
}

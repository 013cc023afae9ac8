package release

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	"windlass.dev/helm/internal/object"
	"windlass.dev/windlass"
)

const (
	// runLabel makes a hook's content differ each time that it is to run again. An install's hooks have none.
	runLabel = "helm.windlass.dev/run"
	// noHooks on a parent is Helm's --no-hooks, for those that run.
	noHooks = "helm.windlass.dev/no-hooks"
)

func isRun(kind object.Kind) bool {
	return kind == object.Kind{APIVersion: "batch/v1", Kind: "Job"} || kind == object.Kind{APIVersion: "v1", Kind: "Pod"}
}

func (i item) isRun() bool { return i.Hook != nil && !i.IsAlsoRegular && isRun(i.ID.Kind) }

func (p *pass) skipsHooks() bool { return p.parent.Annotations[noHooks] == "true" }

// action gives the hooks' event, and the value of runLabel for it.
func (s *state) action() (action, run string) {
	if s.Revision == 1 {
		return "install", ""
	}
	return "upgrade", strconv.Itoa(s.Revision)
}

// hasRun says whether a hook needs no more running in this revision. live is nil if it is not there.
func (p *pass) hasRun(s *state, hook item) (hasRun bool, live object.Map, _ error) {
	// A kind that the chart has dropped.
	if p.settings.Children.Find(hook.ID.Kind) == nil {
		return true, nil, nil
	}
	children, err := p.childrenOf(hook.ID.Kind)
	live = children[hook.ID]
	action, run := s.action()
	hasRun = !hook.Hook.IsFor(action) || s.AdoptedRevision == s.Revision || p.skipsHooks() ||
		hasSucceeded(live) && object.Text(live, "metadata", "labels", runLabel) == run
	if object.Annotation(live, cleanedUpMark) != "" || object.At(live, "metadata", "deletionTimestamp") != nil {
		live = nil
	}
	return hasRun, live, err
}

func hasSucceeded(run object.Map) bool {
	isComplete := func(condition any) bool {
		return object.Text(condition, "type") == "Complete" && object.Text(condition, "status") == "True"
	}
	return object.Text(run, "status", "phase") == "Succeeded" || slices.ContainsFunc(object.Items(run, "status", "conditions"), isComplete)
}

func (p *pass) hooksHaveRun(s *state, items []item) (bool, error) {
	for _, item := range items {
		if item.isRun() {
			if hasRun, _, err := p.hasRun(s, item); !hasRun || err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

// waves numbers the hooks of one event from 1, in Helm's order. Only a weight, or a Job or Pod, makes the next one wait.
func waves(items []item, event string) (wave map[object.ID]int32, last int32) {
	hooks := slices.DeleteFunc(slices.Clone(items), func(i item) bool { return !i.Hook.Has(event) })
	slices.SortStableFunc(hooks, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.Hook.Weight, b.Hook.Weight), cmp.Compare(a.ID.Name, b.ID.Name))
	})
	wave = map[object.ID]int32{}
	for i, hook := range hooks {
		if i == 0 || hook.isRun() || hooks[i-1].isRun() || hook.Hook.Weight != hooks[i-1].Hook.Weight {
			last++
		}
		wave[hook.ID] = last
	}
	return wave, last
}

// children are those of an active release: hooks in waves below and above 0, and the regular objects in it.
func (p *pass) children(s *state) (children []listed, _ error) {
	items := s.rendering.Items
	action, run := s.action()
	before, count := waves(items, "pre-"+action)
	after, _ := waves(items, "post-"+action)
	haveRun, err := p.hooksHaveRun(s, s.rendering.Items)
	if err != nil {
		return nil, err
	}
	isPrepared, err := p.hooksHaveRun(s, slices.DeleteFunc(slices.Clone(items), func(i item) bool { return before[i.ID] == 0 }))
	if err != nil {
		return nil, err
	}
	// With nothing to run, a transient hook would be deleted as soon as it was made.
	isOver := haveRun && slices.ContainsFunc(items, func(i item) bool { return i.isRun() && i.Hook.IsFor(action) })

	for _, item := range items {
		child := item.child()
		if wave, isBefore := before[item.ID]; isBefore {
			child.Wave = wave - count - 1
		} else if !item.IsAlsoRegular {
			child.Wave = after[item.ID]
		}
		switch {
		case item.HookBody != nil && before[item.ID] > 0 && !isPrepared && !isRun(item.ID.Kind):
			child.Object = item.HookBody
		case item.Hook == nil || item.IsAlsoRegular:
		case item.isRun():
			hasRun, live, err := p.hasRun(s, item)
			if err != nil {
				return nil, err
			}
			child.Object, child.RunOnce = labelled(item.Body, run), true
			switch {
			case !hasRun:
			case live == nil && s.AdoptedRevision == s.Revision:
				// So that `windlass adopt` takes the one that Helm left, which would be in the way of the next.
				child = kept(item.ID)
			case live == nil || item.Hook.IsTransient || p.skipsHooks() && !hasSucceeded(live):
				continue
			default:
				child.Update = windlass.UpdateCreateOnly
			}
		case item.Hook.IsTransient && (isOver || !item.Hook.IsFor(action)):
			continue
		case item.Hook.IsFor(action):
		case item.Hook.IsFor("install"):
			// As under Helm, it stays as the install made it. Hooks of an upgrade may need it.
			child.Update, child.Wave = windlass.UpdateCreateOnly, -count-1
		default:
			child = kept(item.ID)
		}
		children = append(children, listed{item.ID, child})
	}
	return children, nil
}

func (i item) child() windlass.Child {
	child := windlass.Child{Object: i.Body, Retain: i.Retain, Yielded: i.Yielded}
	if i.Body == nil {
		return kept(i.ID)
	} else if i.IsSeed {
		child.Update = windlass.UpdateCreateOnly
	}
	return child
}

func kept(id object.ID) windlass.Child {
	return windlass.Child{Object: identity(id), Update: windlass.UpdateKeep}
}

func labelled(body json.RawMessage, run string) any {
	decoded, _ := object.Decode(body)
	fields := object.Fields(decoded)
	if run == "" || fields == nil {
		return body
	}
	object.Set(fields, run, "metadata", "labels", runLabel)
	return fields
}

package release

import (
	"slices"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

// tearDown lists the pre-delete hooks, which the host runs before it deletes anything, and then the post-delete ones.
func (p *pass) tearDown() (*windlass.Response, error) {
	if !p.settings.HasDeleteHooks || p.skipsHooks() {
		return p.respond(nil)
	}
	s, err := p.lastState()
	if problem, ok := err.(*windlass.Problem); ok && problem.Outcome == windlass.OutcomeStalled {
		// Or a release that never rendered could not be deleted.
		response, err := p.respond(nil)
		if err != nil {
			return nil, err
		}
		return response.Event(windlass.Event{Warning: true, Reason: "HooksSkipped", Message: problem.Message}), nil
	} else if err != nil {
		return nil, err
	} else if s.Awaited != nil {
		// What the hooks would act on is still Helm's.
		return p.respond(nil)
	}

	// The rendering may be that of an earlier version, with kinds that this one has dropped.
	items := slices.DeleteFunc(s.rendering.Items, func(i item) bool { return p.settings.Children.Find(i.ID.Kind) == nil })
	before, count := waves(items, "pre-delete")
	after, _ := waves(items, "post-delete")
	children, err := p.allChildren()
	if err != nil {
		return nil, err
	}
	isRegular := func(child object.Object) bool {
		return child.ID != p.stateID() && render.HookOf(child.Body) == nil && before[child.ID]+after[child.ID] == 0 && !isKept(child) &&
			object.Annotation(child.Body, retainedMark) == "" && object.Annotation(child.Body, cleanedUpMark) == ""
	}
	areGone := !slices.ContainsFunc(children, isRegular)

	wanted := []listed{{p.stateID(), kept(p.stateID())}}
	for _, item := range items {
		child := item.child()
		child.DuringTeardown, child.Wave = true, before[item.ID]
		run := ""
		if item.isRun() && (item.Hook.IsFor("install") || item.Hook.IsFor("upgrade")) {
			run = "delete"
			child.Object = labelled(item.Body, run)
		}
		// A foreground delete takes the memory first, and then each pass draws anew.
		if live := p.observed[item.ID.Kind][item.ID]; s.isNew && live != nil && object.Text(live, "metadata", "labels", runLabel) == run {
			child.Update = windlass.UpdateCreateOnly
		}
		if before[item.ID] > 0 {
			wanted = append(wanted, listed{item.ID, child})
		} else if after[item.ID] > 0 && areGone {
			child.Wave = count + after[item.ID]
			wanted = append(wanted, listed{item.ID, child})
		} else if item.Hook != nil && !item.isRun() && !item.IsAlsoRegular {
			// A post-delete hook may use it.
			wanted = append(wanted, listed{item.ID, kept(item.ID)})
		}
	}
	return p.respond(wanted)
}

// lastState has the hooks that were last rendered, as Helm's uninstall does, even if the values have gone bad since.
func (p *pass) lastState() (*state, error) {
	s, err := p.loadState()
	if err != nil {
		return nil, err
	}
	if p.parent.Status.Revision == 0 {
		return nil, windlass.Stalled("NotInstalled", "the release was never installed")
	}
	if s.rendering != nil && s.isSealed {
		return s, p.followTakeOver(s)
	}
	return s, p.bringUpToDate(s)
}

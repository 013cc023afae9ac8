package render

import (
	"slices"
	"strconv"
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"

	"windlass.dev/helm/internal/object"
)

// Hook is what an object's annotations say of when it is made.
type Hook struct {
	Events []string `json:"events"`
	Weight int      `json:"weight,omitempty"`
	// IsTransient says that it is deleted once it has done its work.
	IsTransient bool `json:"isTransient,omitempty"`
}

// HookOf gives nil for an object that is no hook.
func HookOf(body object.Map) *Hook {
	if object.At(body, "metadata", "annotations", release.HookAnnotation) == nil {
		return nil
	}
	words := func(annotation string) []string {
		return strings.Fields(strings.ToLower(strings.ReplaceAll(object.Annotation(body, annotation), ",", " ")))
	}
	// Helm too takes what is not a number for 0.
	weight, _ := strconv.Atoi(object.Annotation(body, release.HookWeightAnnotation))
	isTransient := slices.Contains(words(release.HookDeleteAnnotation), string(release.HookSucceeded))
	return &Hook{words(release.HookAnnotation), weight, isTransient}
}

// Has says whether it is for any of these events. An object that is no hook is for none.
func (h *Hook) Has(events ...string) bool {
	return h != nil && slices.ContainsFunc(events, func(event string) bool { return slices.Contains(h.Events, event) })
}

// IsFor says whether it comes before or after an action: install, upgrade or delete.
func (h *Hook) IsFor(action string) bool { return h.Has("pre-"+action, "post-"+action) }

func (h *Hook) neverRuns() bool {
	return h != nil && !slices.ContainsFunc([]string{"install", "upgrade", "delete"}, h.IsFor)
}

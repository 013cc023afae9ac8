package release

import (
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

const (
	resourcePolicy  = "helm.sh/resource-policy"
	helmReleaseMark = "meta.helm.sh/release-name"
	keptForHelmMark = "windlass.dev/kept-for-helm"
)

func holdsData(kind object.Kind) bool {
	return slices.Contains([]string{"PersistentVolumeClaim", "PersistentVolume", "Namespace"}, kind.Kind)
}

// isKept says whether an object, rendered or live, asks not to be deleted. A hook that runs must make way for its next run.
func isKept(o object.Object) bool {
	policy := object.Annotation(o.Body, resourcePolicy)
	// `windlass adopt` writes the policy on all that it takes from Helm, which would then never be deleted.
	if object.Annotation(o.Body, keptForHelmMark) != "" && !holdsData(o.ID.Kind) {
		return false
	}
	return strings.EqualFold(strings.TrimSpace(policy), "keep") && !(render.HookOf(o.Body) != nil && isRun(o.ID.Kind))
}

// listed is a child in a response.
type listed struct {
	id object.ID
	windlass.Child
}

// respond retains each child that is marked to be kept in the cluster, whether it is wanted or not.
func (p *pass) respond(wanted []listed) (*windlass.Response, error) {
	children, err := p.allChildren()
	if err != nil {
		return nil, err
	}
	response, isListed := windlass.Children(), map[object.ID]bool{}
	for _, child := range wanted {
		child.Retain = child.Retain || isKept(object.Object{ID: child.id, Body: p.observed[child.id.Kind][child.id]})
		isListed[child.id] = true
		response.Child(child.Child)
	}
	for _, live := range children {
		if !isListed[live.ID] && isKept(live) && object.Annotation(live.Body, retainedMark) == "" {
			child := kept(live.ID)
			child.Retain = true
			response.Child(child)
		}
	}
	return response, nil
}

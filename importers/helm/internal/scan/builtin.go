package scan

import (
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
)

var builtIn = object.BuiltIn

// retired are kinds that charts still have templates for, and no supported cluster serves.
var retired = []string{"PodSecurityPolicy"}

// likelyHolders are the built-in kinds in which a random value is looked for when a release is taken over.
var likelyHolders = strings.Fields("Secret ConfigMap Deployment StatefulSet DaemonSet CronJob Job " +
	"MutatingWebhookConfiguration ValidatingWebhookConfiguration APIService Service Ingress")

// Doubt is a warning for a kind that is in a group of Kubernetes' own and is not known there, or "".
func Doubt(kind object.Kind) string {
	all := object.AlwaysServed()
	if slices.Contains(all, kind) || !slices.ContainsFunc(all, func(known object.Kind) bool { return known.Group() == kind.Group() }) {
		return ""
	}
	doubt := kind.String() + " is not among the kinds that every cluster has, and is skipped where it is missing"
	for _, known := range all {
		if strings.EqualFold(known.Kind, kind.Kind) || strings.EqualFold(known.Kind+"s", kind.Kind) {
			return doubt + "; did you mean " + known.String() + "?"
		}
	}
	return doubt
}

func isBuiltIn(kind object.Kind) bool { return builtIn[kind.Kind] == kind }

// seemsClusterScoped is for a kind whose CRD is not at hand. A wrong yes costs a grant that is never used.
func seemsClusterScoped(kind object.Kind) bool {
	wellKnown := []string{"GatewayClass", "SecurityContextConstraints", "VolumeSnapshotClass", "ConsolePlugin", "PodSecurityPolicy"}
	return !isBuiltIn(kind) && (strings.Contains(kind.Kind, "Cluster") || slices.Contains(wellKnown, kind.Kind))
}

package scan

import (
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
)

// builtIn are the kinds that charts render and that every supported cluster serves, in the version that all do.
var builtIn = kindsOf(map[string]string{
	"v1": "ConfigMap Endpoints LimitRange Namespace PersistentVolume PersistentVolumeClaim Pod PodTemplate " +
		"ReplicationController ResourceQuota Secret Service ServiceAccount",
	"admissionregistration.k8s.io/v1": "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
	"apiregistration.k8s.io/v1":       "APIService",
	"apps/v1":                         "DaemonSet Deployment ReplicaSet StatefulSet",
	"autoscaling/v2":                  "HorizontalPodAutoscaler",
	"batch/v1":                        "CronJob Job",
	"coordination.k8s.io/v1":          "Lease",
	"discovery.k8s.io/v1":             "EndpointSlice",
	"flowcontrol.apiserver.k8s.io/v1": "FlowSchema PriorityLevelConfiguration",
	"networking.k8s.io/v1":            "Ingress IngressClass NetworkPolicy",
	"node.k8s.io/v1":                  "RuntimeClass",
	"policy/v1":                       "PodDisruptionBudget",
	"rbac.authorization.k8s.io/v1":    "ClusterRole ClusterRoleBinding Role RoleBinding",
	"scheduling.k8s.io/v1":            "PriorityClass",
	"storage.k8s.io/v1":               "CSIDriver StorageClass",
})

// retired are kinds that charts still have templates for, and no supported cluster serves.
var retired = []string{"PodSecurityPolicy"}

// likelyHolders are the built-in kinds in which a random value is looked for when a release is taken over.
var likelyHolders = strings.Fields("Secret ConfigMap Deployment StatefulSet DaemonSet CronJob Job " +
	"MutatingWebhookConfiguration ValidatingWebhookConfiguration APIService Service Ingress")

func kindsOf(byVersion map[string]string) map[string]object.Kind {
	kinds := map[string]object.Kind{}
	for apiVersion, names := range byVersion {
		for name := range strings.FieldsSeq(names) {
			kinds[name] = object.Kind{APIVersion: apiVersion, Kind: name}
		}
	}
	return kinds
}

func isBuiltIn(kind object.Kind) bool { return builtIn[kind.Kind] == kind }

// seemsClusterScoped is for a kind whose CRD is not at hand. A wrong yes costs a grant that is never used.
func seemsClusterScoped(kind object.Kind) bool {
	wellKnown := []string{"GatewayClass", "SecurityContextConstraints", "VolumeSnapshotClass", "ConsolePlugin", "PodSecurityPolicy"}
	return !isBuiltIn(kind) && (strings.Contains(kind.Kind, "Cluster") || slices.Contains(wellKnown, kind.Kind))
}

package object

import (
	"maps"
	"slices"
	"strings"
)

// BuiltIn are the kinds that charts render and that every supported cluster serves, in the version that all do.
var BuiltIn = kindsOf(map[string]string{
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

// seldomRendered are served as surely, but a chart is more likely to ask for them than to render them.
var seldomRendered = kindsOf(map[string]string{
	"v1":                       "Event Node",
	"apiextensions.k8s.io/v1":  "CustomResourceDefinition",
	"apps/v1":                  "ControllerRevision",
	"authentication.k8s.io/v1": "TokenReview",
	"authorization.k8s.io/v1":  "SubjectAccessReview",
	"certificates.k8s.io/v1":   "CertificateSigningRequest",
	"storage.k8s.io/v1":        "CSINode CSIStorageCapacity VolumeAttachment",
})

// AlwaysServed lists the kinds of both sorts, and their other stable versions.
func AlwaysServed() []Kind {
	others := []Kind{{"autoscaling/v1", "HorizontalPodAutoscaler"}, {"events.k8s.io/v1", "Event"}}
	return slices.Concat(slices.Collect(maps.Values(BuiltIn)), slices.Collect(maps.Values(seldomRendered)), others)
}

func kindsOf(byVersion map[string]string) map[string]Kind {
	kinds := map[string]Kind{}
	for apiVersion, names := range byVersion {
		for name := range strings.FieldsSeq(names) {
			kinds[name] = Kind{APIVersion: apiVersion, Kind: name}
		}
	}
	return kinds
}

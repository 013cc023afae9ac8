// Package v1 is an API as kubebuilder writes one.
// +groupName=markers.example.com
package v1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// +kubebuilder:validation:XValidation:rule="self.copies < 9 || has(self.size)",message="many copies need a size"
type BackupSpec struct {
	// Copies is how many to keep, "at most".
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:default=3
	// +optional
	Copies int32 `json:"copies"`
	// +kubebuilder:validation:Enum=Full;Incremental
	// +required
	Mode string              `json:"mode,omitempty"`
	Zone string              `json:"zone,omitempty"`
	Size *resource.Quantity  `json:"size,omitempty"`
	Port *intstr.IntOrString `json:"port,omitempty"`
	// +listType=map
	// +listMapKey=name
	Env []corev1.EnvVar `json:"env,omitempty"`
	// +mapType=atomic
	Labels map[string]string `json:"labels,omitempty"`
	// +kubebuilder:pruning:PreserveUnknownFields
	Values *runtime.RawExtension `json:"values,omitempty"`
}

type BackupStatus struct {
	Copies     int32              `json:"copies,omitempty"`
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=allbackups,shortName=bk,categories=storage
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.copies,statuspath=.status.copies
// +kubebuilder:printcolumn:name="Mode",type=string,JSONPath=`.spec.mode`
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   BackupSpec   `json:"spec"`
	Status BackupStatus `json:"status,omitempty"`
}

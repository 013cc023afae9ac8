package main

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Task is v1 of the cron plugin's kind.
type Task struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   TaskSpec   `json:"spec"`
	Status TaskStatus `json:"status,omitzero"`
}

type TaskSpec struct {
	Schedule                   string                    `json:"schedule"`
	TimeZone                   *string                   `json:"timeZone,omitempty"`
	Suspend                    *bool                     `json:"suspend,omitempty"`
	StartingDeadlineSeconds    *int64                    `json:"startingDeadlineSeconds,omitempty"`
	ConcurrencyPolicy          batchv1.ConcurrencyPolicy `json:"concurrencyPolicy,omitempty"`
	SuccessfulJobsHistoryLimit *int64                    `json:"successfulJobsHistoryLimit,omitempty"`
	FailedJobsHistoryLimit     *int64                    `json:"failedJobsHistoryLimit,omitempty"`
	JobTemplate                batchv1.JobTemplateSpec   `json:"jobTemplate"`
}

type TaskStatus struct {
	LastScheduleTime   metav1.Time `json:"lastScheduleTime,omitzero"`
	LastSuccessfulTime metav1.Time `json:"lastSuccessfulTime,omitzero"`
	Active             []string    `json:"active,omitempty"`
}

func (in *Task) DeepCopyObject() runtime.Object {
	out := *in
	in.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	in.Spec.JobTemplate.DeepCopyInto(&out.Spec.JobTemplate)
	out.Spec.TimeZone = clone(in.Spec.TimeZone)
	out.Spec.Suspend = clone(in.Spec.Suspend)
	out.Spec.StartingDeadlineSeconds = clone(in.Spec.StartingDeadlineSeconds)
	out.Spec.SuccessfulJobsHistoryLimit = clone(in.Spec.SuccessfulJobsHistoryLimit)
	out.Spec.FailedJobsHistoryLimit = clone(in.Spec.FailedJobsHistoryLimit)
	out.Status.Active = slices.Clone(in.Status.Active)
	return &out
}

func clone[T any](value *T) *T {
	if value == nil {
		return nil
	}
	return new(*value)
}

type TaskList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Task `json:"items"`
}

func (in *TaskList) DeepCopyObject() runtime.Object {
	out := &TaskList{TypeMeta: in.TypeMeta, ListMeta: *in.ListMeta.DeepCopy()}
	for _, task := range in.Items {
		out.Items = append(out.Items, *task.DeepCopyObject().(*Task))
	}
	return out
}

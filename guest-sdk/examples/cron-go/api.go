package main

import (
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"windlass.dev/windlass"
)

const (
	v1 = "cron.windlass.dev/v1"
	v2 = "cron.windlass.dev/v2"

	successfulJobsKept int64 = 3
	failedJobsKept     int64 = 1
)

// Task is in v1, the hub. The versions differ only in the type of the schedule.
type Task = windlass.Object[Spec, Status]
type TaskV2 = windlass.Object[SpecV2, Status]

type Spec struct {
	Schedule string `json:"schedule" maxLength:"1024" description:"When to run, in cron's notation."`
	Settings
}

type SpecV2 struct {
	Schedule Fields `json:"schedule" description:"When to run. A field that is absent means *."`
	Settings
}

type Fields struct {
	Minute     *string `json:"minute,omitempty" maxLength:"1024" description:"0 to 59."`
	Hour       *string `json:"hour,omitempty" maxLength:"1024" description:"0 to 23."`
	DayOfMonth *string `json:"dayOfMonth,omitempty" maxLength:"1024" description:"1 to 31."`
	Month      *string `json:"month,omitempty" maxLength:"1024" description:"1 to 12, or JAN to DEC."`
	DayOfWeek  *string `json:"dayOfWeek,omitempty" maxLength:"1024" description:"0 to 6, or SUN to SAT."`
}

type Settings struct {
	TimeZone                   *string                   `json:"timeZone,omitempty" description:"The zone of the schedule, such as Europe/Berlin. The default is UTC."`
	Suspend                    *bool                     `json:"suspend,omitempty" description:"Whether to start no more Jobs. Those that are running go on."`
	StartingDeadlineSeconds    *int64                    `json:"startingDeadlineSeconds,omitempty" description:"A run that cannot start within this time of its turn is skipped."`
	ConcurrencyPolicy          batchv1.ConcurrencyPolicy `json:"concurrencyPolicy,omitempty" enum:"[\"Allow\",\"Forbid\",\"Replace\"]" description:"What to do when a run is due while an earlier one is active."`
	SuccessfulJobsHistoryLimit *int64                    `json:"successfulJobsHistoryLimit,omitempty" description:"How many completed Jobs to keep. The default is 3."`
	FailedJobsHistoryLimit     *int64                    `json:"failedJobsHistoryLimit,omitempty" description:"How many failed Jobs to keep. The default is 1."`
	JobTemplate                JobTemplate               `json:"jobTemplate" description:"A batch/v1 JobTemplateSpec."`
}

// JobTemplate is free-form, so that a field that only a newer cluster has survives conversion and reaches the Job.
type JobTemplate struct {
	Metadata windlass.Map `json:"metadata,omitzero" description:"Each Job gets its labels and annotations."`
	Spec     windlass.Map `json:"spec" description:"A batch/v1 JobSpec."`
}

type Status struct {
	LastScheduleTime   metav1.Time `json:"lastScheduleTime,omitzero" format:"date-time" description:"The turn of the latest Job that was created."`
	LastSuccessfulTime metav1.Time `json:"lastSuccessfulTime,omitzero" format:"date-time" description:"When a Job last completed."`
	Active             []string    `json:"active,omitempty" description:"The names of the Jobs that have not finished."`
}

func taskCRD(apiVersion string, storage bool) windlass.CRD {
	return windlass.CRD{APIVersion: apiVersion, Kind: "Task", Storage: storage, Columns: []windlass.Column{
		{Name: "Schedule", Type: "string", JSONPath: ".spec.schedule"},
		{Name: "Suspend", Type: "boolean", JSONPath: ".spec.suspend"},
		{Name: "Last Schedule", Type: "date", JSONPath: ".status.lastScheduleTime"},
	}}
}

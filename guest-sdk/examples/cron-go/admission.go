package main

import (
	"cmp"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	"windlass.dev/windlass"
)

// A Job's name is a label value, of at most 63 characters, and ends in a dash and a time.
const maxName = 52

func setDefaults(_ *windlass.Context, admission *windlass.Admission[Task]) error {
	admission.Object.Spec.fillIn()
	return nil
}

func (s *Settings) fillIn() {
	s.ConcurrencyPolicy = cmp.Or(s.ConcurrencyPolicy, batchv1.AllowConcurrent)
	s.Suspend = cmp.Or(s.Suspend, new(false))
	s.SuccessfulJobsHistoryLimit = cmp.Or(s.SuccessfulJobsHistoryLimit, new(successfulJobsKept))
	s.FailedJobsHistoryLimit = cmp.Or(s.FailedJobsHistoryLimit, new(failedJobsKept))
}

func validate(_ *windlass.Context, admission *windlass.Admission[Task]) (found windlass.Findings, _ error) {
	spec := admission.Object.Spec
	if len(admission.Object.Name) > maxName {
		found.Refuse("metadata.name", fmt.Sprintf("must be no more than %d characters", maxName))
	}
	if _, err := parseCron(spec.Schedule); err != nil {
		found.Refuse("spec.schedule", err.Error())
	}
	if _, err := parseZone(spec.TimeZone); err != nil {
		found.Refuse("spec.timeZone", err.Error())
	}
	notNegative := func(field string, limit *int64) {
		if limit != nil && *limit < 0 {
			found.Refuse(field, "must not be negative")
		}
	}
	notNegative("spec.startingDeadlineSeconds", spec.StartingDeadlineSeconds)
	notNegative("spec.successfulJobsHistoryLimit", spec.SuccessfulJobsHistoryLimit)
	notNegative("spec.failedJobsHistoryLimit", spec.FailedJobsHistoryLimit)
	return found, nil
}

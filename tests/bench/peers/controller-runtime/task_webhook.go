package main

import (
	"context"
	// The plugin carries the zones too, so neither depends on the machine's.
	_ "time/tzdata"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

var taskKind = schema.GroupVersionKind{Group: "cron.windlass.dev", Version: "v1", Kind: "Task"}

// serveTaskWebhook serves the check of the cron plugin's validate, and talks to no cluster.
func serveTaskWebhook(port int, certDir string) error {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(taskKind.GroupVersion(), &Task{})
	metav1.AddToGroupVersion(scheme, taskKind.GroupVersion())
	server := webhook.NewServer(webhook.Options{Host: "127.0.0.1", Port: port, CertDir: certDir})
	server.Register("/validate", admission.WithValidator[*Task](scheme, taskValidator{}))
	return server.Start(ctrl.SetupSignalHandler())
}

type taskValidator struct{}

func (taskValidator) ValidateCreate(_ context.Context, task *Task) (admission.Warnings, error) {
	return nil, validateTask(task)
}

func (taskValidator) ValidateUpdate(_ context.Context, _, task *Task) (admission.Warnings, error) {
	return nil, validateTask(task)
}

func (taskValidator) ValidateDelete(context.Context, *Task) (admission.Warnings, error) {
	return nil, nil
}

func validateTask(task *Task) error {
	var faults field.ErrorList
	spec, path := task.Spec, field.NewPath("spec")
	if len(task.Name) > 52 {
		faults = append(faults, field.Invalid(field.NewPath("metadata", "name"), task.Name, "must be no more than 52 characters"))
	}
	if _, err := parseCron(spec.Schedule); err != nil {
		faults = append(faults, field.Invalid(path.Child("schedule"), spec.Schedule, err.Error()))
	}
	if _, err := parseZone(spec.TimeZone); err != nil {
		faults = append(faults, field.Invalid(path.Child("timeZone"), spec.TimeZone, err.Error()))
	}
	notNegative := func(name string, limit *int64) {
		if limit != nil && *limit < 0 {
			faults = append(faults, field.Invalid(path.Child(name), *limit, "must not be negative"))
		}
	}
	notNegative("startingDeadlineSeconds", spec.StartingDeadlineSeconds)
	notNegative("successfulJobsHistoryLimit", spec.SuccessfulJobsHistoryLimit)
	notNegative("failedJobsHistoryLimit", spec.FailedJobsHistoryLimit)
	if len(faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(taskKind.GroupKind(), task.Name, faults)
}

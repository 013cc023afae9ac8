package main

import (
	"context"
	"errors"
	"strings"
	"time"
	// The plugin carries the zones too, so neither depends on the machine's.
	_ "time/tzdata"

	"github.com/robfig/cron/v3"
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
	if err := checkSchedule(spec.Schedule); err != nil {
		faults = append(faults, field.Invalid(path.Child("schedule"), spec.Schedule, err.Error()))
	}
	if name := spec.TimeZone; name != nil {
		if _, err := time.LoadLocation(*name); err != nil || *name == "" || *name == "Local" {
			faults = append(faults, field.Invalid(path.Child("timeZone"), *name, "unknown time zone"))
		}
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

var errNotCron = errors.New("is not a schedule: five cron fields, each within its range, or a macro such as @hourly")

func checkSchedule(text string) error {
	// The parser also takes a TZ= prefix, signs, @every and a list with no items.
	if strings.ContainsAny(text, "=+") {
		return errNotCron
	}
	parsed, err := cron.ParseStandard(strings.TrimSpace(text))
	if err != nil {
		return errNotCron
	}
	if spec, ok := parsed.(*cron.SpecSchedule); !ok || min(spec.Minute, spec.Hour, spec.Dom, spec.Month, spec.Dow) == 0 {
		return errNotCron
	}
	return nil
}

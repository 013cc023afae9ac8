package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const ownerIndex = "owner"

// runTasks runs the cron plugin's controller.
func runTasks(namespace, metricsAddr string) error {
	scheme.Scheme.AddKnownTypes(taskKind.GroupVersion(), &Task{}, &TaskList{})
	metav1.AddToGroupVersion(scheme.Scheme, taskKind.GroupVersion())
	manager, err := newManager(namespace, taskKind.Group, metricsAddr, &batchv1.Job{})
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	err = manager.GetFieldIndexer().IndexField(ctx, &batchv1.Job{}, ownerIndex, func(job client.Object) []string {
		return []string{string(cmp.Or(metav1.GetControllerOf(job), &metav1.OwnerReference{}).UID)}
	})
	if err != nil {
		return err
	}
	err = ctrl.NewControllerManagedBy(manager).For(&Task{}).Owns(&batchv1.Job{}).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
		Complete(taskReconciler{manager.GetClient()})
	if err != nil {
		return err
	}
	return manager.Start(ctx)
}

type taskReconciler struct{ client.Client }

func (r taskReconciler) Reconcile(ctx context.Context, request ctrl.Request) (result ctrl.Result, _ error) {
	task, jobs := &Task{}, &batchv1.JobList{}
	if err := r.Get(ctx, request.NamespacedName, task); err != nil || task.DeletionTimestamp != nil {
		return result, client.IgnoreNotFound(err)
	}
	spec, before, now := task.Spec, task.DeepCopyObject().(*Task), time.Now()
	cron, err := parseCron(spec.Schedule)
	if err != nil {
		return result, reconcile.TerminalError(err)
	}
	zone, err := parseZone(spec.TimeZone)
	if err != nil {
		return result, reconcile.TerminalError(err)
	}
	if err := r.List(ctx, jobs, client.InNamespace(task.Namespace), client.MatchingFields{ownerIndex: string(task.UID)}); err != nil {
		return result, err
	}
	slices.SortStableFunc(jobs.Items, func(a, b batchv1.Job) int { return turnOf(&b).Compare(turnOf(&a)) })
	task.Status.observe(jobs.Items)

	room := map[batchv1.JobConditionType]int64{
		"":                  math.MaxInt64,
		batchv1.JobComplete: *cmp.Or(spec.SuccessfulJobsHistoryLimit, new(int64(3))),
		batchv1.JobFailed:   *cmp.Or(spec.FailedJobsHistoryLimit, new(int64(1))),
	}
	if spec.Suspend == nil || !*spec.Suspend {
		schedule, policy := schedule{cron, zone}, cmp.Or(spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		switch turn, due := schedule.latest(cmp.Or(task.Status.LastScheduleTime, task.CreationTimestamp).Time, now); {
		case !due, spec.StartingDeadlineSeconds != nil && now.Unix()-turn.Unix() > *spec.StartingDeadlineSeconds:
		case policy == batchv1.AllowConcurrent || len(task.Status.Active) == 0:
			if err := r.start(ctx, task, turn); err != nil {
				return result, ignoreStale(err)
			}
		case policy == batchv1.ReplaceConcurrent:
			room[""] = 0
		}
		if next, ok := schedule.next(now); ok {
			result.RequeueAfter = next.Sub(now)
		}
	}
	for index := range jobs.Items {
		job := &jobs.Items[index]
		if room[stateOf(job)]--; room[stateOf(job)] < 0 {
			if err := r.Delete(ctx, job, client.PropagationPolicy(metav1.DeletePropagationBackground)); err != nil {
				return result, client.IgnoreNotFound(err)
			}
		}
	}
	if equality.Semantic.DeepEqual(before.Status, task.Status) {
		return result, nil
	}
	return result, client.IgnoreNotFound(r.Status().Patch(ctx, task, client.MergeFrom(before)))
}

func (r taskReconciler) start(ctx context.Context, task *Task, turn time.Time) error {
	template := task.Spec.JobTemplate
	job := &batchv1.Job{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: task.Namespace, Name: fmt.Sprintf("%s-%d", task.Name, turn.Unix()/60),
		Labels: map[string]string{managedByLabel: taskKind.Group}, Annotations: template.Annotations,
	}}
	maps.Copy(job.Labels, template.Labels)
	if err := ctrl.SetControllerReference(task, job, r.Scheme()); err != nil {
		return err
	}
	return r.Create(ctx, job)
}

// observe takes the Jobs newest first.
func (status *TaskStatus) observe(jobs []batchv1.Job) {
	status.Active = nil
	for index := range slices.Backward(jobs) {
		job := &jobs[index]
		if turnOf(job).After(status.LastScheduleTime.Time) {
			status.LastScheduleTime.Time = turnOf(job)
		}
		if ended := job.Status.CompletionTime; ended != nil && ended.After(status.LastSuccessfulTime.Time) {
			status.LastSuccessfulTime = *ended
		}
		if stateOf(job) == "" {
			status.Active = append(status.Active, job.Name)
		}
	}
}

func turnOf(job *batchv1.Job) time.Time {
	minutes, _ := strconv.ParseInt(job.Name[strings.LastIndex(job.Name, "-")+1:], 10, 32)
	return time.Unix(minutes*60, 0)
}

// stateOf is empty for an active Job.
func stateOf(job *batchv1.Job) batchv1.JobConditionType {
	for _, condition := range job.Status.Conditions {
		if condition.Status == corev1.ConditionTrue && (condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed) {
			return condition.Type
		}
	}
	return ""
}

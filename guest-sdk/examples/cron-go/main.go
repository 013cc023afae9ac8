// This plugin runs Jobs on a schedule, as a CronJob does. It shows validation, defaults and a kind with two versions,
// and behaves as plugins/cron, which is in Rust.
package main

import (
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"windlass.dev/windlass"
)

type Config struct {
	Storage string `json:"storage,omitempty" enum:"[\"v1\",\"v2\"]" description:"The version in which Tasks are stored. The default is v1."`
}

func reconcile(ctx *windlass.Context, task *Task) (*windlass.Response, error) {
	// A Task that was stored before the plugin's webhooks ran has no defaults.
	task.Spec.fillIn()
	spec := task.Spec
	cron, err := parseCron(spec.Schedule)
	if err != nil {
		return nil, windlass.Stalled("InvalidSchedule", "spec.schedule: "+err.Error())
	}
	zone, err := parseZone(spec.TimeZone)
	if err != nil {
		return nil, windlass.Stalled("InvalidSchedule", "spec.timeZone: "+err.Error())
	}
	observed, err := jobs.Children(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(observed, func(a, b *job) int { return a.turn().Compare(b.turn()) })
	status := observe(task.Status, observed)
	response, activeLimit := windlass.Children().Status(status), int64(math.MaxInt64)

	if !*spec.Suspend {
		schedule := schedule{cron, zone}
		switch turn, due := schedule.latest(firstSet(status.LastScheduleTime.Time, task.CreationTimestamp, ctx.Now), ctx.Now); {
		case !due:
		case spec.StartingDeadlineSeconds != nil && ctx.Now.Unix()-turn.Unix() > *spec.StartingDeadlineSeconds:
			message := "the run of " + turn.UTC().Format(time.RFC3339) + " missed its deadline"
			response.Event(windlass.Event{Warning: true, Reason: "MissedSchedule", Message: message})
		case spec.ConcurrencyPolicy == batchv1.AllowConcurrent || len(status.Active) == 0:
			response.Child(newJob(task, turn))
		case spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent:
			// The run starts in the pass that sees the active Jobs finished or gone.
			activeLimit = 0
		}
		if next, ok := schedule.next(ctx.Now); ok {
			response.RequeueAfter(next.Sub(ctx.Now))
		}
	}

	keepNewest := func(state batchv1.JobConditionType, limit int64) {
		for _, job := range slices.Backward(observed) {
			if limit != 0 && job.state() == state && !job.isGoneOrGoing() {
				response.Child(job.keep())
				limit--
			}
		}
	}
	keepNewest(active, activeLimit)
	keepNewest(batchv1.JobComplete, *spec.SuccessfulJobsHistoryLimit)
	keepNewest(batchv1.JobFailed, *spec.FailedJobsHistoryLimit)
	return response, nil
}

// observe counts a turn as taken only once its Job is seen, so one whose create fails stays due.
func observe(status Status, observed []*job) Status {
	status.Active = nil
	for _, job := range observed {
		if job.turn().After(status.LastScheduleTime.Time) {
			status.LastScheduleTime.Time = job.turn()
		}
		if job.state() == batchv1.JobComplete && job.completion().After(status.LastSuccessfulTime.Time) {
			status.LastSuccessfulTime.Time = job.completion()
		}
		if job.state() == active {
			status.Active = append(status.Active, job.Name)
		}
	}
	return status
}

func firstSet(times ...time.Time) time.Time {
	return times[max(slices.IndexFunc(times, func(t time.Time) bool { return !t.IsZero() }), 0)]
}

var plugin = windlass.Configured(setup)

func setup(config Config) (windlass.Plugin, error) {
	tasks := windlass.CustomResource[Spec, Status](taskCRD(v1, config.Storage != "v2"))
	tasksV2 := windlass.CustomResource[SpecV2, Status](taskCRD(v2, config.Storage == "v2"))
	return windlass.Plugin{
		Name: "cron", Version: "0.1.0", Description: "Runs Jobs on a schedule",
		Controllers: windlass.Controllers{windlass.Controller[Task]{
			Name: "task", Parent: tasks, Children: windlass.Kinds{jobs}, Reconcile: reconcile,
			// Under managed status, a failed Job would stall its Task for as long as it is kept.
			Status: windlass.StatusGuest,
		}},
		Webhooks:    windlass.Webhooks{windlass.Webhook[Task]{Kind: tasks, Default: setDefaults, Validate: validate}},
		Conversions: windlass.Conversions{windlass.Conversion[TaskV2, Task]{Version: tasksV2, Hub: tasks, ToHub: toV1, FromHub: toV2}},
	}, nil
}

func init() { windlass.Register(plugin) }

func main() {}

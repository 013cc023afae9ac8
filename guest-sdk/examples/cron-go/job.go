package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"windlass.dev/windlass"
)

const (
	// The host holds back the TTL of a Job that runs once, and the template may have changed by the time that it ends.
	ttlAnnotation = "cron.windlass.dev/ttl-seconds"
	cleanedUp     = "windlass.dev/cleaned-up"

	// active is the state of a Job that is neither complete nor failed.
	active batchv1.JobConditionType = ""
)

// job is a Job, or the host's stand-in for one that is gone.
type job struct{ batchv1.Job }

var jobs = windlass.KindOf[job]("batch/v1", "Job")

func jobWith(metadata, spec windlass.Map) windlass.Map {
	return windlass.Map{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}
}

// newJob is the Job for one turn. With RunOnce the host remembers it, even if it is gone before the next pass.
func newJob(task *Task, turn time.Time) windlass.Child {
	template := task.Spec.JobTemplate
	labels, _ := template.Metadata["labels"].(windlass.Map)
	annotations, _ := template.Metadata["annotations"].(windlass.Map)
	if ttl, _ := template.Spec["ttlSecondsAfterFinished"].(json.Number); ttl != "" {
		marked := windlass.Map{}
		maps.Copy(marked, annotations)
		marked[ttlAnnotation], annotations = ttl.String(), marked
	}
	metadata := windlass.Map{"name": fmt.Sprintf("%s-%d", task.Name, turn.Unix()/60), "labels": labels, "annotations": annotations}
	return windlass.Child{Object: jobWith(metadata, template.Spec), Update: windlass.UpdateCreateOnly, RunOnce: true}
}

// turn is the time for which it was scheduled, or zero.
func (j *job) turn() time.Time {
	minutes, err := strconv.ParseInt(j.Name[strings.LastIndex(j.Name, "-")+1:], 10, 32)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(minutes*60, 0)
}

func (j *job) state() batchv1.JobConditionType {
	for _, end := range []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed} {
		holds := func(c batchv1.JobCondition) bool { return c.Type == end && c.Status == corev1.ConditionTrue }
		if slices.ContainsFunc(j.Status.Conditions, holds) {
			return end
		}
	}
	return active
}

// completion is when a complete Job ended. A stand-in does not say, so its turn must do.
func (j *job) completion() time.Time {
	if j.Status.CompletionTime == nil {
		return j.turn()
	}
	return j.Status.CompletionTime.Time
}

func (j *job) isGoneOrGoing() bool {
	return j.Annotations[cleanedUp] != "" || j.DeletionTimestamp != nil
}

// keep leaves it as it is, but for its TTL once it has finished.
func (j *job) keep() windlass.Child {
	ttl, err := strconv.ParseUint(j.Annotations[ttlAnnotation], 10, 64)
	if err != nil || j.state() == active {
		return windlass.Keep(j)
	}
	patch := jobWith(windlass.Map{"name": j.Name}, windlass.Map{"ttlSecondsAfterFinished": ttl})
	return windlass.Child{Object: patch, Update: windlass.UpdateMerge, RunOnce: true}
}

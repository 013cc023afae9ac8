package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"testing"
	"time"

	"windlass.dev/windlass"
)

type Map = windlass.Map

// task is hourly, and was created half an hour into 1970.
func task(changes Map) Map {
	spec := Map{"schedule": "0 * * * *", "jobTemplate": Map{"spec": Map{"template": Map{}}}}
	maps.Copy(spec, changes)
	metadata := Map{"name": "report", "creationTimestamp": "1970-01-01T00:30:00Z"}
	return Map{"apiVersion": v1, "kind": "Task", "metadata": metadata, "spec": spec}
}

// jobAt has one condition that holds; any other than Complete and Failed leaves it active.
func jobAt(minutes int64, condition string) Map {
	return Map{
		"apiVersion": "batch/v1", "kind": "Job", "metadata": Map{"name": fmt.Sprint("report-", minutes)},
		"status": Map{"conditions": []Map{{"type": condition, "status": "True"}}},
	}
}

func run(task Map, minutes int64, jobs ...any) windlass.Output {
	return windlass.Fake{Now: time.UnixMilli(minutes*60_000 + 250), Children: jobs}.Run(plugin, "task", task)
}

func same(t *testing.T, got, want any) {
	t.Helper()
	left, _ := json.Marshal(got)
	if right, _ := json.Marshal(want); string(left) != string(right) {
		t.Errorf("got %s, want %s", left, right)
	}
}

func lists(t *testing.T, output windlass.Output, minutes ...int64) {
	t.Helper()
	got, want := []string{string(output.Outcome)}, []string{"done"}
	for _, child := range output.Children {
		got = append(got, windlass.ReferenceTo(child.Object).Name)
	}
	for _, turn := range minutes {
		want = append(want, fmt.Sprint("report-", turn))
	}
	same(t, got, want)
}

func TestNothingRunsBeforeTheFirstTurn(t *testing.T) {
	output := run(task(nil), 45)
	lists(t, output)
	same(t, output.RequeueAfter, 15*time.Minute-250*time.Millisecond)
}

func TestOnlyTheLatestMissedTurnRunsAndCountsOnceItsJobIsSeen(t *testing.T) {
	asked := run(task(nil), 180)
	lists(t, asked, 180)
	same(t, []any{asked.Children[0].RunOnce, asked.Status}, []any{true, Map{}})

	seen := run(task(nil), 181, jobAt(180, "Suspended"))
	same(t, seen.Children[0].Update, windlass.UpdateKeep)
	same(t, seen.Status, Map{"lastScheduleTime": "1970-01-01T03:00:00Z", "active": []string{"report-180"}})
}

func TestTheLatestTurnIsFoundAfterAnyGap(t *testing.T) {
	for now := int64(61); now < 50_000_000; now = now*3 + 1 {
		lists(t, run(task(Map{"schedule": "* * * * *"}), now), now)
		lists(t, run(task(Map{"schedule": "0,1 * * * *"}), now), now-now%60+min(now%60, 1))
	}
}

func TestAJobThatIsGoneIsNotMadeAgain(t *testing.T) {
	parent, standIn := task(nil), jobAt(60, "Failed")
	standIn["metadata"].(Map)["annotations"] = Map{cleanedUp: "true"}
	output := run(parent, 61, standIn)
	lists(t, output)
	parent["status"] = output.Status
	lists(t, run(parent, 62))
}

func TestThePolicyDecidesWhatBecomesOfAnActiveJob(t *testing.T) {
	for policy, wanted := range map[string][]int64{"Allow": {120, 60}, "Forbid": {60}, "Replace": {}} {
		parent := task(Map{"concurrencyPolicy": policy})
		lists(t, run(parent, 120, jobAt(60, "Suspended")), wanted...)
		lists(t, run(parent, 119, jobAt(60, "Suspended")), 60)
		lists(t, run(parent, 121, jobAt(60, "Failed")), 120, 60)
	}
}

func TestTheNewestFinishedJobsAreKept(t *testing.T) {
	last := jobAt(180, "Complete")
	last["status"].(Map)["completionTime"] = "1970-01-01T03:07:00Z"
	output := run(task(Map{"successfulJobsHistoryLimit": 1}), 241, jobAt(60, "Complete"), jobAt(120, "Failed"), last, jobAt(240, "Failed"))
	lists(t, output, 180, 240)
	same(t, output.Status["lastSuccessfulTime"], "1970-01-01T03:07:00Z")
}

func TestALateOrSuspendedRunIsNotStarted(t *testing.T) {
	strict := task(Map{"startingDeadlineSeconds": 60})
	lists(t, run(strict, 61), 60)
	late := run(strict, 62)
	lists(t, late)
	same(t, late.Events, []windlass.Event{{Warning: true, Reason: "MissedSchedule", Message: "the run of 1970-01-01T01:00:00Z missed its deadline"}})
	suspended := run(task(Map{"suspend": true}), 120, jobAt(60, "Suspended"))
	lists(t, suspended, 60)
	same(t, suspended.RequeueAfter, 0)
}

func TestAJobGetsTheTTLThatItsTemplateHad(t *testing.T) {
	spec, finished := Map{"ttlSecondsAfterFinished": 30}, jobAt(60, "Complete")
	finished["metadata"] = run(task(Map{"jobTemplate": Map{"spec": spec}}), 60).Child("Job", "report-60")["metadata"]
	output := run(task(nil), 61, finished)
	same(t, []any{output.Children[0].Update, output.Child("Job", "report-60")["spec"]}, []any{windlass.UpdateMerge, spec})
}

func TestAFixedTimeRunsOnceOnTheDaysThatTheClocksChange(t *testing.T) {
	minutes := func(text string) int64 {
		parsed, _ := time.Parse(time.RFC3339, text)
		return parsed.Unix() / 60
	}
	for now, turn := range map[string]string{
		"2026-03-29T00:59:00Z": "2026-03-28T01:30:00Z",
		"2026-03-29T01:00:00Z": "2026-03-29T01:00:00Z",
		"2026-10-25T00:30:00Z": "2026-10-25T00:30:00Z",
		"2026-10-25T01:30:00Z": "2026-10-25T00:30:00Z",
	} {
		lists(t, run(task(Map{"schedule": "30 2 * * *", "timeZone": "Europe/Berlin"}), minutes(now)), minutes(turn))
	}
}

func TestADayThatNeverComesNeedsNoTimer(t *testing.T) {
	output := run(task(Map{"schedule": "0 0 30 2 *"}), 60)
	lists(t, output)
	same(t, output.RequeueAfter, 0)
}

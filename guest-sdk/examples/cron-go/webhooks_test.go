package main

import (
	"strings"
	"testing"

	"windlass.dev/windlass"
)

func scheduled(apiVersion string, schedule any) Map {
	object := task(Map{"schedule": schedule, "jobTemplate": Map{"spec": Map{"future": []any{1, nil, Map{"a": nil}}}}})
	object["apiVersion"], object["status"] = apiVersion, Map{"active": []string{"report-60"}}
	return object
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func convert(task Map, to string) Map { return must(windlass.Fake{}.Convert(plugin, task, to)) }

func faults(task Map) string {
	var fields []string
	for _, fault := range must(windlass.Fake{}.Validate(plugin, task, nil)).Errors {
		fields = append(fields, fault.Field)
	}
	return strings.Join(fields, " ")
}

func TestTheConfigChoosesTheStorageVersion(t *testing.T) {
	for storage, stored := range map[string][]bool{"": {true, false}, "v2": {false, true}} {
		manifest := must(windlass.Fake{Config: Config{storage}}.Manifest(plugin))
		versions := manifest["crds"].([]any)[0].(Map)["spec"].(Map)["versions"].([]any)
		same(t, []any{versions[0].(Map)["storage"], versions[1].(Map)["storage"]}, stored)
	}
}

func TestDefaultsFillInOnlyWhatIsMissing(t *testing.T) {
	defaulted := must(windlass.Fake{}.Default(plugin, task(Map{"failedJobsHistoryLimit": 0}), nil))
	same(t, defaulted, task(Map{"concurrencyPolicy": "Allow", "suspend": false, "successfulJobsHistoryLimit": 3, "failedJobsHistoryLimit": 0}))
}

func TestEachFaultNamesItsField(t *testing.T) {
	bad := task(Map{"schedule": "", "timeZone": "Local", "failedJobsHistoryLimit": -1})
	bad["metadata"].(Map)["name"] = strings.Repeat("n", 53)
	same(t, faults(bad), "metadata.name spec.schedule spec.timeZone spec.failedJobsHistoryLimit")
	same(t, faults(task(Map{"timeZone": "Mars/Olympus"})), "spec.timeZone")
	same(t, faults(task(Map{"timeZone": "UTC"})), "")
}

func TestAScheduleIsFiveFieldsOrAMacro(t *testing.T) {
	for _, good := range []string{"@hourly", " @weekly ", " 5/10  1-3,7 ? jul WED"} {
		same(t, good+faults(task(Map{"schedule": good})), good)
	}
	for _, bad := range []string{"* * * *", "* * * * * *", "60 * * * *", "*/0 * * * *", "0 0 L * *", "0 0 * * 5#2", "@every 1h", "é", "TZ=UTC", ", * * * *"} {
		same(t, bad+faults(task(Map{"schedule": bad})), bad+"spec.schedule")
	}
	same(t, faults(convert(scheduled(v2, Map{"minute": "", "hour": "1 2"}), v1)), "spec.schedule")
}

func TestAPlainScheduleNeedsNoAnnotation(t *testing.T) {
	text, fields := scheduled(v1, "*/5 * * * *"), scheduled(v2, Map{"minute": "*/5"})
	same(t, convert(text, v2), fields)
	same(t, convert(fields, v1), text)
}

func TestAnyScheduleSurvivesARoundTrip(t *testing.T) {
	texts := []string{"@hourly", " 1  2\t3 4 5\n", "", "*", "nonsense", "* * * * *", "1 2 3 4 5 6", `"" * * * *`, "null é"}
	for _, text := range texts {
		same(t, convert(convert(scheduled(v1, text), v2), v1), scheduled(v1, text))
		for _, other := range texts {
			object := scheduled(v2, Map{"minute": text, "dayOfWeek": other})
			same(t, convert(convert(object, v1), v2), object)
		}
	}
	same(t, convert(convert(scheduled(v2, Map{}), v1), v2), scheduled(v2, Map{}))
}

func TestAnEditWinsOverTheAnnotation(t *testing.T) {
	fields := convert(scheduled(v1, "@daily"), v2)
	fields["spec"].(Map)["schedule"].(Map)["hour"] = "6"
	same(t, convert(fields, v1), scheduled(v1, "0 6 * * *"))

	text := convert(scheduled(v2, Map{"minute": "*"}), v1)
	text["spec"].(Map)["schedule"] = "7 * * * *"
	same(t, convert(text, v2), scheduled(v2, Map{"minute": "7"}))
}

package main

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"unicode"
)

// What one form of a schedule cannot hold goes in an annotation, which counts only while it matches the schedule.
const (
	// On a v2 object: the text.
	v1Schedule = "cron.windlass.dev/v1-schedule"
	// On a v1 object: the fields, as JSON.
	v2Schedule = "cron.windlass.dev/v2-schedule"
)

func toV2(from *Task, to *TaskV2) error {
	text := from.Spec.Schedule
	var fields Fields
	if json.Unmarshal([]byte(from.Annotations[v2Schedule]), &fields) != nil || fields.join() != text {
		fields = split(text)
	}
	to.Spec = SpecV2{fields, from.Spec.Settings}
	delete(to.Annotations, v1Schedule)
	delete(to.Annotations, v2Schedule)
	if fields.join() != text {
		to.Annotate(v1Schedule, text)
	}
	return nil
}

func toV1(from *TaskV2, to *Task) error {
	fields := from.Spec.Schedule
	text, saved := from.Annotations[v1Schedule]
	if !saved || !reflect.DeepEqual(split(text), fields) {
		text = fields.join()
	}
	to.Spec = Spec{text, from.Spec.Settings}
	delete(to.Annotations, v1Schedule)
	delete(to.Annotations, v2Schedule)
	if reflect.DeepEqual(split(text), fields) {
		return nil
	}
	encoded, err := json.Marshal(fields)
	to.Annotate(v2Schedule, string(encoded))
	return err
}

func split(text string) Fields {
	parts := strings.Fields(expand(text))
	if len(parts) != 5 {
		// No fields at all would read as every minute.
		return Fields{Minute: &text}
	}
	field := func(at int) *string {
		if parts[at] == "*" {
			return nil
		}
		return &parts[at]
	}
	return Fields{field(0), field(1), field(2), field(3), field(4)}
}

func (f Fields) join() string {
	var parts []string
	for _, field := range []*string{f.Minute, f.Hour, f.DayOfMonth, f.Month, f.DayOfWeek} {
		part := *cmp.Or(field, new("*"))
		// Quoted, or an empty field and one with a space could add up to a valid schedule that nobody meant.
		if part == "" || strings.ContainsFunc(part, unicode.IsSpace) {
			part = `"` + part + `"`
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, " ")
}

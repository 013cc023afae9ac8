package test

import (
	"encoding/base64"
	"strings"
	"testing"

	"windlass.dev/helm/internal/importer"
	"windlass.dev/helm/internal/object"
	"windlass.dev/windlass"
)

func TestAnObjectThatIsMarkedInTheClusterIsKept(t *testing.T) {
	for _, phase := range []windlass.Phase{windlass.Active, windlass.Deleting} {
		c := settled(t, "{{ range .Values.users }}\n---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: {{ . }}}\n{{ end }}")
		object.Set(c.objects["PersistentVolumeClaim/bob"], "keep", "metadata", "annotations", "helm.sh/resource-policy")
		c.fake.Phase, c.parent["spec"] = phase, decode(`{"users": []}`)
		c.pass()
		equal(t, "kept and pruned", []bool{c.listed("PersistentVolumeClaim/bob").Retain, c.listed("PersistentVolumeClaim/carol") == nil}, []bool{true, true})
	}
}

func TestTheMarkOfAnAdoptionKeepsOnlyData(t *testing.T) {
	c, _ := adopted(t, "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: a}\n---\napiVersion: v1\nkind: Service\nmetadata: {name: a}")
	for _, byAdoption := range []string{"true", ""} {
		for key, isKept := range map[string]bool{"PersistentVolumeClaim/a": true, "Service/a": byAdoption == ""} {
			object.Set(c.objects[key], object.Map{
				"helm.sh/resource-policy": "keep", "windlass.dev/kept-for-helm": byAdoption, "meta.helm.sh/release-name": "a",
			}, "metadata", "annotations")
			own(c.objects[key])
			c.pass()
			equal(t, key+" being retained with the mark "+byAdoption, c.listed(key).Retain, isKept)
		}
	}
}

const looksAtItself = `{{- $own := lookup "v1" "ConfigMap" "shop" "own" }}
{{- if and .Release.IsInstall $own }}{{ fail "already exists" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: own}
data:
  host: {{ .Values.host }}
  previous: {{ dig "data" "host" "none" $own }}
  count: {{ dig "data" "count" "0" $own | atoi | add1 | quote }}
  all: {{ lookup "v1" "ConfigMap" "shop" "" | dig "items" list | len | quote }}
`

func TestLookupDoesNotSeeTheRevisionsOwnWrites(t *testing.T) {
	c := settled(t, looksAtItself)
	expect := func(values, want string) {
		t.Helper()
		c.settle(values)
		data := c.objects["ConfigMap/own"]["data"]
		equal(t, "previous, count and all", object.Text(data, "previous")+" "+object.Text(data, "count")+" "+object.Text(data, "all"), want)
	}
	expect(`{}`, "none 1 0")
	c.put(decode(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs"}}`))
	expect(`{}`, "none 1 1")
	object.Set(c.objects["ConfigMap/own"], "7", "data", "count")
	expect(`{}`, "none 1 1")
	c.forget()
	expect(`{}`, "none 1 1")
	expect(`{"host": "b"}`, "one.example 2 2")
	equal(t, "a render", c.rendersAgain(), false)
}

func TestALookedUpPasswordThatIsChangedByHandStays(t *testing.T) {
	c := settledVault(t, `{}`)
	object.Set(c.objects["Secret/a-session"], base64.StdEncoding.EncodeToString([]byte("by hand")), "data", "key")
	c.settle(`{}`)
	equal(t, "the key", c.secret("a-session")["key"], "by hand")
}

func TestBuiltInAPIsAreAssumedOnlyWithoutACluster(t *testing.T) {
	c := settled(t, `{{ if not (.Capabilities.APIVersions.Has "autoscaling/v2") }}{{ fail "too old" }}{{ end }}`)
	c.serve("v1", "Binding")
	c.stalls(`{}`, "ChartRefused", "too old")
}

func TestAHookGivesWayToTheOrdinaryObjectOfItsName(t *testing.T) {
	c := settled(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: c, annotations: {helm.sh/hook: pre-install}}, data: {for: hook}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: pre-install}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {for: main}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: other}`)
	equal(t, "while the Job runs", object.Text(c.objects["ConfigMap/c"], "data", "for"), "hook")
	c.finish("migrate")
	equal(t, "after it", object.Text(c.objects["ConfigMap/c"], "data", "for"), "main")
}

func TestAMisspeltBuiltInKindGetsAWarning(t *testing.T) {
	kinds := []object.Kind{{APIVersion: "batch/v1", Kind: "Cronjob"}, {APIVersion: "batch/v1", Kind: "Job"}, {APIVersion: "example.com/v1", Kind: "Cronjob"}}
	_, report, err := tryImport(t, importer.Request{Chart: chartWith(t, "", nil), Children: kinds})
	equal(t, "the error and the number of warnings", []any{err, len(report.Warnings)}, []any{nil, 1})
	contains(t, strings.Join(report.Warnings, ""), "did you mean batch/v1/CronJob?")
}

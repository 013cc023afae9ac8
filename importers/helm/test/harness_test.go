// Package test runs the importer and the engine natively, on the charts in tests/charts. HELM names the real helm.
package test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/importer"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/release"
	"windlass.dev/windlass"
)

// files are by path. An empty one is removed.
type files = map[string]string

const state = "Secret/windlass.release.a"

var plugin = windlass.Configured(release.Plugin)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Fatalf("%q is not in %q", word, text)
		}
	}
}

func decode(text string) object.Map { return object.Fields(must(object.Decode([]byte(text)))) }

// chartWith copies one of tests/charts, or with "" starts an empty one, and edits it.
func chartWith(t *testing.T, name string, edits files) string {
	folder := t.TempDir()
	if name == "" {
		must(0, os.WriteFile(filepath.Join(folder, "Chart.yaml"), []byte("{apiVersion: v2, name: small, version: 1.0.0}"), 0o644))
	} else {
		must(0, os.CopyFS(folder, os.DirFS(filepath.Join("../../../tests/charts", name))))
	}
	for path, text := range edits {
		if path = filepath.Join(folder, path); text == "" {
			must(0, os.Remove(path))
		} else {
			must(0, os.MkdirAll(filepath.Dir(path), 0o755))
			must(0, os.WriteFile(path, []byte(text), 0o644))
		}
	}
	return folder
}

// replaced is one of a chart's files with pairs of old and new text exchanged.
func replaced(t *testing.T, path string, pairs ...string) string {
	text := string(must(os.ReadFile(filepath.Join("../../../tests/charts", path))))
	for pair := range slices.Chunk(pairs, 2) {
		contains(t, text, pair[0])
		text = strings.Replace(text, pair[0], pair[1], 1)
	}
	return text
}

func tryImport(t *testing.T, request importer.Request) (files, *importer.Report, error) {
	request.Parent, request.Packed = object.Kind{APIVersion: "charts.example.com/v1", Kind: "Release"}, t.TempDir()
	report, err := importer.Import(request)
	packed := files{}
	for _, entry := range must(os.ReadDir(request.Packed)) {
		packed[entry.Name()] = string(must(os.ReadFile(filepath.Join(request.Packed, entry.Name()))))
	}
	return packed, report, err
}

// cluster is one release, a, in the namespace shop. A pass writes all its waves at once.
type cluster struct {
	t      *testing.T
	fake   windlass.Fake
	parent object.Map
	// objects are by KIND/NAME.
	objects map[string]object.Map
	last    windlass.Output
}

func newCluster(t *testing.T, chart string) *cluster {
	c := &cluster{t: t, objects: map[string]object.Map{}, fake: windlass.Fake{Now: time.Now()}}
	c.parent = decode(`{"metadata": {"name": "a", "namespace": "shop", "uid": "uid-1"}}`)
	c.install(importer.Request{Chart: chart})
	return c
}

// install imports a chart, and has the cluster serve its built-in kinds.
func (c *cluster) install(request importer.Request) {
	c.t.Helper()
	packed, _, err := tryImport(c.t, request)
	equal(c.t, "the import's error", err, nil)
	c.fake.Packed, c.fake.Kinds = packed, nil
	var settings bundle.Settings
	must(0, json.Unmarshal([]byte(packed[bundle.SettingsFile]), &settings))
	for _, access := range slices.Concat(settings.Children, settings.Reads) {
		if !access.Optional {
			c.serve(access.Kind.APIVersion, access.Kind.Kind)
		}
	}
}

func (c *cluster) serve(apiVersion, kind string) {
	c.fake.Kinds = append(c.fake.Kinds, windlass.ServedKind{APIVersion: apiVersion, Kind: kind, Namespaced: !strings.HasPrefix(kind, "Cluster")})
}

func keyOf(body any) string {
	return object.Text(body, "kind") + "/" + object.Text(body, "metadata", "name")
}

func (c *cluster) put(body object.Map) {
	if object.At(body, "metadata", "namespace") == nil {
		object.Set(body, "shop", "metadata", "namespace")
	}
	c.objects[keyOf(body)] = body
}

func isChild(body object.Map) bool { return object.Annotation(body, "windlass.dev/owner") != "" }

func own(body object.Map) {
	object.Set(body, "charts", "metadata", "labels", "windlass.dev/plugin")
	object.Set(body, "charts/release/uid-1", "metadata", "annotations", "windlass.dev/owner")
}

// pass calls the plugin, and does as it says.
func (c *cluster) pass() windlass.Output {
	c.fake.Children, c.fake.Objects = nil, nil
	for _, body := range c.objects {
		if c.fake.Objects = append(c.fake.Objects, body); isChild(body) {
			c.fake.Children = append(c.fake.Children, body)
		}
	}
	c.last = c.fake.Run(plugin, release.Controller, c.parent)
	if c.last.Status != nil {
		c.parent["status"] = c.last.Status
	}
	if c.last.Children == nil {
		return c.last
	}
	maps.DeleteFunc(c.objects, func(key string, body object.Map) bool {
		return isChild(body) && c.listed(key) == nil && !isJob(body) && object.Annotation(body, "windlass.dev/retain") == ""
	})
	for _, child := range c.last.Children {
		live := c.objects[keyOf(child.Object)]
		isSameRun := child.RunOnce && runOf(live) == runOf(child.Object)
		if child.Update == windlass.UpdateKeep || live != nil && (!isChild(live) || child.Update == windlass.UpdateCreateOnly || isSameRun) {
			continue
		}
		body := decode(string(must(json.Marshal(child.Object))))
		if own(body); child.Retain {
			object.Set(body, "true", "metadata", "annotations", "windlass.dev/retain")
		}
		c.put(body)
	}
	return c.last
}

// A Job that is pruned stays, for the stand-in that the host would show.
func isJob(body object.Map) bool { return body["kind"] == "Job" }

func runOf(body any) string { return object.Text(body, "metadata", "labels", "helm.windlass.dev/run") }

// settle sets the values, and runs passes until they change nothing.
func (c *cluster) settle(values string) {
	c.t.Helper()
	c.parent["spec"] = decode(values)
	for range 4 {
		before := object.Digest(c.objects, c.parent)
		if output := c.pass(); output.Children == nil {
			c.t.Fatal(output.Reason, ": ", output.Message)
		} else if before == object.Digest(c.objects, c.parent) {
			return
		}
	}
	c.t.Fatal("the release does not rest")
}

// stalls checks that these values stall the release and leave its children.
func (c *cluster) stalls(values, reason string, words ...string) {
	c.t.Helper()
	c.parent["spec"] = decode(values)
	output := c.pass()
	equal(c.t, output.Message, []any{output.Outcome, output.Reason, output.Children == nil}, []any{windlass.OutcomeStalled, reason, true})
	contains(c.t, output.Message, words...)
}

func (c *cluster) listed(key string) *windlass.Child {
	if at := slices.IndexFunc(c.last.Children, func(child windlass.Child) bool { return keyOf(child.Object) == key }); at >= 0 {
		return &c.last.Children[at]
	}
	return nil
}

// secret gives the decoded data of a Secret.
func (c *cluster) secret(name string) map[string]string {
	data := map[string]string{}
	for key, value := range object.Fields(c.objects["Secret/"+name], "data") {
		data[key] = object.Layers(value)[1]
	}
	return data
}

// contents are the fields of the chart's objects, without the host's marks.
func (c *cluster) contents() map[string]string {
	fields := map[string]string{}
	for key, body := range c.objects {
		for path, value := range object.ByPath(body) {
			if key != state && !strings.Contains(path, "windlass.dev/") {
				fields[key+path] = fmt.Sprint(value)
			}
		}
	}
	return fields
}

// changedSince lists the fields that had another value before.
func (c *cluster) changedSince(before map[string]string) []string {
	var changed []string
	for path, value := range c.contents() {
		if earlier, ok := before[path]; ok && earlier != value {
			changed = append(changed, path[strings.LastIndex(path, "/")+1:])
		}
	}
	slices.Sort(changed)
	return changed
}

// rendersAgain says whether the next pass reads the chart, by damaging it for that pass.
func (c *cluster) rendersAgain() bool {
	chart := c.fake.Packed[bundle.ChartFile]
	c.fake.Packed[bundle.ChartFile] = "damaged"
	defer func() { c.fake.Packed[bundle.ChartFile] = chart }()
	return c.pass().Reason == "RenderFailed"
}

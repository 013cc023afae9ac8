package test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/importer"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/schema"
)

// declared names the kinds, with ? for optional, * for any namespace and + for lists.
func declared(t *testing.T, chart string) (children, reads string, report *importer.Report) {
	t.Helper()
	packed, report, err := tryImport(t, importer.Request{Chart: chart})
	equal(t, "the error", err, nil)
	var settings bundle.Settings
	must(0, json.Unmarshal([]byte(packed[bundle.SettingsFile]), &settings))
	names := func(accesses bundle.Accesses) (text string) {
		for _, access := range accesses {
			text += " " + access.Kind.String()
			for i, isSet := range []bool{access.Optional, access.AnyNamespace, access.List} {
				if isSet {
					text += "?*+"[i : i+1]
				}
			}
		}
		return strings.TrimSpace(text)
	}
	return names(settings.Children), names(settings.Reads), report
}

func TestKindsAreFoundBehindConditions(t *testing.T) {
	children, _, report := declared(t, chartWith(t, "shop", nil))
	equal(t, "the children", children, "apps/v1/DaemonSet apps/v1/Deployment apps/v1/StatefulSet autoscaling/v2/HorizontalPodAutoscaler "+
		"monitoring.example.com/v1/Monitor? rbac.authorization.k8s.io/v1/ClusterRoleBinding shop.example.com/v1/Coupon? v1/ConfigMap v1/Secret v1/Service")
	contains(t, report.CRDs, "name: coupons.shop.example.com")
}

func TestWhatTheScanMakesOfATemplate(t *testing.T) {
	for template, want := range map[string]string{
		"kind: Pod\napiVersion: \"v1\" # why\nmetadata:\n  namespace: kube-system":                                                   "v1/Pod* v1/Secret",
		"  apiVersion: v1\n  kind: Pod":                                                                                              "v1/Pod v1/Secret",
		"{{/*\napiVersion: v1\nkind: Pod\n*/}}":                                                                                      "v1/Secret",
		"apiVersion: serving.knative.dev/v1\nkind: Service":                                                                          "serving.knative.dev/v1/Service? v1/Secret",
		"apiVersion: v1\nkind: ConfigMap\ndata:\n  x: |\n    apiVersion: v1\n    kind: Pod":                                          "v1/ConfigMap v1/Secret",
		"{{ if .Values.x }}\napiVersion: extensions/v1beta1\n{{ else }}\napiVersion: networking.k8s.io/v1\n{{ end }}\nkind: Ingress": "networking.k8s.io/v1/Ingress v1/Secret",
		"{{ if .Values.x }}apiVersion: a.io/v1beta1\n{{ else }}apiVersion: a.io/v1\n{{ end }}kind: A":                                "a.io/v1/A? v1/Secret",
		"apiVersion: {{ .Values.version | default \"a.io/v2\" }}\nkind: A":                                                           "a.io/v2/A? v1/Secret",
		"apiVersion: rbac.authorization.k8s.io/v1\nkind: {{ if .Values.x }}Cluster{{ end }}Role":                                     "rbac.authorization.k8s.io/v1/ClusterRole rbac.authorization.k8s.io/v1/Role v1/Secret",
		`{{ .Files.Get "files/pod.yaml" }}`:                                                                                          "v1/Pod v1/Secret",
	} {
		chart := chartWith(t, "", files{"templates/a.yaml": "{{ if .Values.on }}\n" + template + "\n{{ end }}", "files/pod.yaml": "apiVersion: v1\nkind: Pod"})
		children, _, _ := declared(t, chart)
		equal(t, template, children, want)
	}
	lookups := `{{ if .Values.on }}{{ lookup "v1" "Node" "" "" }}{{ (lookup "v1" "ConfigMap" "kube-public" .Values.name).data }}{{ end }}`
	_, reads, report := declared(t, chartWith(t, "", files{"templates/a.yaml": lookups}))
	equal(t, "the reads", []any{reads, report.Namespaces}, []any{"v1/ConfigMap* v1/Node?+ v1/Secret+", []string{"kube-public"}})
}

func TestACRDAmongTheTemplatesIsWrittenOutAndWaitedFor(t *testing.T) {
	chart := chartWith(t, "", files{"templates/crd.yaml": replaced(t, "shop/crds/coupons.yaml")})
	children, _, report := declared(t, chart)
	equal(t, "the children", children, "v1/Secret")
	contains(t, report.CRDs, "name: coupons.shop.example.com")
	c := newCluster(t, chart)
	c.settle(`{}`)
	equal(t, "the reason and the children", []any{c.last.Reason, len(c.last.Children)}, []any{"KindNotServed", 1})
}

func TestAChartThatNeedsValuesIsImportedWithAWarning(t *testing.T) {
	_, _, report := declared(t, chartWith(t, "shop", files{"values.yaml": replaced(t, "shop/values.yaml", "title: Shop", "")}))
	contains(t, strings.Join(report.Warnings, "\n"), "a shop needs a title", "--values")
}

func TestTheSameChartPacksTheSame(t *testing.T) {
	one, _, _ := tryImport(t, importer.Request{Chart: chartWith(t, "shop", nil)})
	other, _, _ := tryImport(t, importer.Request{Chart: chartWith(t, "shop", nil)})
	equal(t, "the files being the same", []any{len(one), object.Digest(one)}, []any{3, object.Digest(other)})
}

func archiveOf(t *testing.T, contents files) string {
	var packed bytes.Buffer
	zipped := must(gzip.NewWriterLevel(&packed, gzip.BestSpeed))
	writer := tar.NewWriter(zipped)
	contents["a/Chart.yaml"] = "{apiVersion: v2, name: a, version: 1.0.0}"
	for name, text := range contents {
		must(0, writer.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}))
		must(io.WriteString(writer, text))
	}
	must(0, writer.Close())
	must(0, zipped.Close())
	path := filepath.Join(t.TempDir(), "a.tgz")
	must(0, os.WriteFile(path, packed.Bytes(), 0o644))
	return path
}

func TestABadChartIsRefusedWithItsCause(t *testing.T) {
	template := func(text string) string { return chartWith(t, "", files{"templates/a.yaml": text}) }
	large, manyLarge := strings.Repeat("x", 5<<20), files{}
	for i := range 7 {
		manyLarge[fmt.Sprint("a/", i)] = large
	}
	for cause, chart := range map[string]string{
		"no Chart.yaml":                     t.TempDir(),
		"cannot load Chart.yaml":            chartWith(t, "", files{"Chart.yaml": "name: [a"}),
		"cannot load values.yaml":           chartWith(t, "", files{"values.yaml": "a: b: c"}),
		"small/values.schema.json":          chartWith(t, "", files{"values.schema.json": `{"type": 1}`}),
		"only to itself and to URLs":        chartWith(t, "", files{"values.schema.json": `{"$ref": "other.json"}`}),
		"small/crds/a.yaml":                 chartWith(t, "", files{"crds/a.yaml": "a: b: c"}),
		"helm dependency build":             chartWith(t, "", files{"Chart.yaml": replaced(t, "shop/Chart.yaml")}),
		"library chart":                     chartWith(t, "shop/charts/toolbox", nil),
		"small/templates/a.yaml:2: missing": template("\n{{ if }}{{ end }}"),
		`function "nope" not defined`:       template("{{ nope }}"),
		"small/templates/a.yaml: yaml":      template("a: b: c"),
		"a.yaml:2 does not end":             template("\n{{ range 100000 }}{{ range 100000 }}{{ end }}{{ end }}"),
		"keeps including itself":            template(`{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`),
		"gzipped archive":                   filepath.Join(template("not an archive"), "templates/a.yaml"),
		"parent directory":                  archiveOf(t, files{"a/../../outside": "x"}),
		"absolute paths":                    archiveOf(t, files{"a//etc/outside": "x"}),
		"maximum file size":                 archiveOf(t, files{"a/large": large + "x"}),
		"larger than the maximum size":      archiveOf(t, manyLarge),
		"larger than 32 MiB":                chartWith(t, "", manyLarge),
	} {
		packed, _, err := tryImport(t, importer.Request{Chart: chart})
		contains(t, fmt.Sprint(err), cause)
		equal(t, "the files written", len(packed), 0)
	}
}

func TestTheSchemaAsACRDCanSayIt(t *testing.T) {
	const open = `"nullable": true, "x-kubernetes-preserve-unknown-fields": true`
	for given, want := range map[string]string{
		`{"type": "integer", "exclusiveMinimum": 0, "default": 1}`:        `{"type": "integer", "nullable": true, "minimum": 0, "exclusiveMinimum": true}`,
		`{"type": ["string", "null"], "enum": ["x"], "pattern": "(?=x)"}`: `{"type": "string", "nullable": true, "pattern": "^(x)$"}`,
		`{"enum": [1, "a", null]}`:                                        `{` + open + `}`,
		`{"type": "array", "items": {"enum": [1]}}`:                       `{"type": "array", "nullable": true, "items": {"enum": [1], ` + open + `}}`,
		`{"type": ["string", "integer"]}`:                                 `{"nullable": true, "x-kubernetes-int-or-string": true}`,
		`{"oneOf": [{"type": "string"}, {"type": "object"}]}`:             `{` + open + `}`,
		`{"type": "array", "items": {"$ref": "#/properties/a"}}`:          `{"type": "array", "nullable": true, "items": {"type": "array", "nullable": true, "items": {` + open + `}}}`,
		`{"type": "object", "required": ["set", "unset"], "additionalProperties": false, "properties": {"set": {}, "unset": {}}}`: `{"type": "object", ` +
			open + `, "required": ["unset"], "properties": {"set": {` + open + `}, "unset": {` + open + `}}}`,
	} {
		spec := schema.ForSpec([]byte(`{"properties": {"a": `+given+`}}`), decode(`{"a": {"set": 1}}`), nil)
		equal(t, given, object.At(spec, "properties", "a"), decode(want))
	}
}

func TestASchemasReferencesAreFetchedAtImport(t *testing.T) {
	server := httptest.NewServer(http.FileServer(http.Dir(chartWith(t, "", files{
		"port.json": `{"$defs": {"port": {"$ref": "number.json"}}}`, "number.json": `{"type": "integer"}`,
	}))))
	c := newCluster(t, chartWith(t, "", files{"values.schema.json": `{"properties": {"port": {"$ref": "` + server.URL + `/port.json#/$defs/port"}}}`}))
	server.Close()
	c.settle(`{"port": 80}`)
	c.stalls(`{"port": "http"}`, "InvalidValues", "want integer")
}

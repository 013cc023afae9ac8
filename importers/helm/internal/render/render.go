// Package render has Helm's engine turn a chart and values into objects.
package render

import (
	"bytes"
	"errors"
	"maps"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"windlass.dev/helm/internal/object"
)

// Release is what a chart sees of one.
type Release struct {
	Name, Namespace string
	Revision        int
}

// Cluster answers .Capabilities.
type Cluster struct {
	KubeVersion common.KubeVersion
	APIVersions APIVersions
}

// Output is a rendered chart.
type Output struct {
	// Objects are in the order in which Helm installs them, without the tests.
	Objects []object.Object
	Notes   string
}

// Refusal is the schema's or the chart's own word on the values, as against a fault of the chart.
type Refusal struct{ Reason, Message string }

func (r *Refusal) Error() string { return r.Message }

// Job is a chart with its values, which have passed its schema.
type Job struct {
	chart  *chart.Chart
	values object.Map
	// Cluster may be changed between renders.
	Cluster Cluster
}

// Prepare uses the chart up: it drops the subcharts that the values turn off.
func Prepare(c *chart.Chart, values object.Map, cluster Cluster) (*Job, error) {
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return nil, &Refusal{"InvalidValues", err.Error()}
	}
	merged, err := util.CoalesceValues(c, values)
	if err != nil {
		return nil, &Refusal{"InvalidValues", err.Error()}
	}
	if err := util.ValidateAgainstSchema(c, merged); err != nil {
		return nil, &Refusal{"InvalidValues", "the values do not fit the schema of " + oneLine(err.Error())}
	}
	return &Job{c, values, cluster}, nil
}

// Render may be called more than once. funcs take the place of Helm's of the same names.
func (j *Job) Render(release Release, funcs template.FuncMap) (*Output, error) {
	options := common.ReleaseOptions{
		Name: release.Name, Namespace: release.Namespace, Revision: release.Revision,
		IsInstall: release.Revision == 1, IsUpgrade: release.Revision > 1,
	}
	// Templates change their values, so each render has a copy.
	top, err := util.ToRenderValuesWithSchemaValidation(j.chart, j.values, options, nil, true)
	if err != nil {
		return nil, err
	}
	top["Capabilities"] = &capabilities{j.Cluster.KubeVersion, j.Cluster.APIVersions, helmVersion()}

	limits := new(limits)
	all := limits.funcs()
	maps.Copy(all, inOrder)
	maps.Copy(all, funcs)
	files, err := engine.Engine{CustomTemplateFuncs: all}.Render(j.chart, top)
	if err != nil {
		return nil, limits.explain(explain(err))
	}
	notes := files[path.Join(j.chart.Name(), "templates", "NOTES.txt")]
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	objects, err := parse(files, release)
	return &Output{objects, strings.TrimSpace(notes)}, err
}

// explain puts the message of `fail` or `required` first, since a long one is cut short.
func explain(err error) error {
	if rest, ok := strings.CutPrefix(err.Error(), "execution error at ("); ok {
		place, message, _ := strings.Cut(rest, "): ")
		return &Refusal{"ChartRefused", oneLine(message) + " (" + place + ")"}
	}
	return errors.New(oneLine(err.Error()))
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// inOrder are Sprig's functions whose order would differ from one render to the next.
var inOrder = template.FuncMap{
	"keys": func(dicts ...object.Map) []string {
		keys := []string{}
		for _, dict := range dicts {
			keys = append(keys, slices.Sorted(maps.Keys(dict))...)
		}
		return keys
	},
	"values": func(dict object.Map) []any {
		values := []any{}
		for _, key := range slices.Sorted(maps.Keys(dict)) {
			values = append(values, dict[key])
		}
		return values
	},
}

type capabilities struct {
	KubeVersion common.KubeVersion
	APIVersions APIVersions
	HelmVersion any
}

func helmVersion() any {
	version := common.DefaultCapabilities.HelmVersion
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "helm.sh/helm/v4" {
				version.Version = module.Version
			}
		}
	}
	return version
}

// APIVersions lists each GROUP/VERSION and GROUP/VERSION/KIND, sorted.
type APIVersions []string

// AskedAPIs gathers the answers of [APIVersions.Has]. Templates need that type to be a list, so it cannot hold them.
var AskedAPIs = map[string]bool{}

// APIsOf lists those of some kinds.
func APIsOf(kinds []object.Kind) (apis APIVersions) {
	for _, kind := range kinds {
		apis = append(apis, kind.APIVersion, kind.String())
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}

// Has is what templates call.
func (v APIVersions) Has(api string) bool {
	AskedAPIs[api] = slices.Contains(v, api)
	return AskedAPIs[api]
}

// ListsAPIs says whether a template may use them in another way than by Has, so that any change of them counts.
func ListsAPIs(text []byte) bool {
	return bytes.Count(text, []byte(".APIVersions")) > bytes.Count(text, []byte(".APIVersions.Has"))
}

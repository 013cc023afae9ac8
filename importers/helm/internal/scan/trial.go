package scan

import (
	"maps"
	"slices"
	"text/template"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/chance"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
)

// Try renders the packed chart once, and adds what it renders and looks up. name is the release's and its namespace's.
func (s *Survey) Try(packed []byte, values object.Map, name string) error {
	chart, err := bundle.LoadChart(packed)
	if err != nil {
		return err
	}
	job, err := render.Prepare(chart, values, render.Cluster{
		KubeVersion: common.KubeVersion{Version: "v1.34.0", Major: "1", Minor: "34"},
		APIVersions: render.APIsOf(append(slices.Collect(maps.Values(builtIn)), s.defined...)),
	})
	if err != nil {
		return err
	}
	// No chart would write this one itself.
	const namespace = "windlass-import"
	reach := func(access *bundle.Access, other string) {
		if other != namespace {
			s.reach(access, other)
		}
	}
	ledger := chance.Ledger{Time: time.Now()}
	objects, err := ledger.Render(nil, func(funcs template.FuncMap) ([]object.Object, error) {
		funcs["lookup"] = func(apiVersion, kind, namespace, name string) object.Map {
			reach(s.addRead(object.Kind{APIVersion: apiVersion, Kind: kind}, name == "", true), namespace)
			return object.Map{}
		}
		output, err := job.Render(render.Release{Name: name, Namespace: namespace, Revision: 1}, funcs)
		if err != nil {
			return nil, err
		}
		return output.Objects, nil
	})
	for _, o := range objects {
		if o.ID.Kind.Kind == "CustomResourceDefinition" {
			s.addCRD(o.Body)
		}
		reach(s.addChild(o.ID.Kind, true), o.ID.Namespace)
		s.Settings.HasDeleteHooks = s.Settings.HasDeleteHooks || render.HookOf(o.Body).IsFor("delete")
	}
	return err
}

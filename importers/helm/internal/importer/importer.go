// Package importer turns a chart into the files that are packed into the engine.
package importer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"sigs.k8s.io/yaml"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/release"
	"windlass.dev/helm/internal/render"
	"windlass.dev/helm/internal/scan"
	"windlass.dev/helm/internal/schema"
	"windlass.dev/windlass"
)

// Request is what `windlass import helm` asks for.
type Request struct {
	// Chart is the path of a folder or an archive, and Values those of files to try it with.
	Chart  string   `json:"chart"`
	Values []string `json:"values"`

	Parent     object.Kind         `json:"parent"`
	Plural     string              `json:"plural"`
	Children   []object.Kind       `json:"children"`
	Lookups    []object.Kind       `json:"lookups"`
	Namespaces []string            `json:"namespaces,omitempty"`
	Yielded    map[string][]string `json:"yielded"`

	Engine string `json:"engine"`
	// Packed is the folder to write the packed files to.
	Packed string `json:"packed"`
}

// Report is what the command needs besides the packed files.
type Report struct {
	// CRDs are the chart's, as YAML, and Definitions enough of each to tell its plural and its scope.
	CRDs          string        `json:"crds"`
	Definitions   []object.Map  `json:"definitions,omitempty"`
	ClusterScoped []object.Kind `json:"clusterScoped,omitempty"`
	Namespaces    []string      `json:"namespaces,omitempty"`
	MakesKeys     bool          `json:"makesKeys"`
	MakesTokens   bool          `json:"makesTokens"`
	Warnings      []string      `json:"warnings,omitempty"`
}

// Import writes the packed files.
func Import(request Request) (*Report, error) {
	root, err := load(request.Chart)
	if err != nil {
		return nil, err
	}
	values, err := loadValues(request.Values)
	if err != nil {
		return nil, err
	}
	crd, err := definition(request, root)
	if err != nil {
		return nil, err
	}
	survey, err := scan.Of(root)
	if err != nil {
		return nil, err
	}
	packed, err := bundle.PackChart(root)
	if err != nil {
		return nil, err
	}

	var warnings []string
	err = survey.Try(packed, values, root.Name())
	if _, isRefusal := errors.AsType[*render.Refusal](err); isRefusal && len(request.Values) == 0 {
		warnings = append(warnings, "the chart does not render without values, so only its text was scanned; --values gives it some: "+err.Error())
	} else if err != nil && len(request.Values) == 0 {
		return nil, fmt.Errorf("%w\nIf it only needs some values, give them with --values", err)
	} else if err != nil {
		return nil, err
	}
	additions := scan.Additions{Children: request.Children, Lookups: request.Lookups, Namespaces: request.Namespaces, Yielded: request.Yielded}
	if err := survey.Complete(additions); err != nil {
		return nil, err
	}
	for _, kind := range slices.Concat(request.Children, request.Lookups) {
		if doubt := scan.Doubt(kind); doubt != "" {
			warnings = append(warnings, doubt)
		}
	}
	for _, kind := range survey.Unresolved() {
		warnings = append(warnings, fmt.Sprintf("the apiVersion of %s is not plain from the templates; if a release needs it, add --child APIVERSION/%[1]s", kind))
	}

	settings := survey.Settings
	settings.Name, settings.Version, settings.Description = root.Name(), root.Metadata.Version, root.Metadata.Description
	settings.Parent, settings.Engine, settings.ChartDigest = request.Parent, request.Engine, object.Digest(packed)
	encoded, err := json.Marshal(settings)
	if err != nil {
		return nil, err
	}
	for name, contents := range map[string][]byte{bundle.SettingsFile: encoded, bundle.CRDFile: crd, bundle.ChartFile: packed} {
		if err := os.WriteFile(filepath.Join(request.Packed, name), contents, 0o644); err != nil {
			return nil, err
		}
	}
	return report(survey, warnings)
}

func report(survey *scan.Survey, warnings []string) (*Report, error) {
	r := &Report{
		ClusterScoped: survey.ClusterScoped(), Namespaces: survey.Namespaces,
		MakesKeys: survey.MakesKeys, MakesTokens: survey.MakesTokens, Warnings: warnings,
	}
	var documents []string
	for _, crd := range survey.CRDs {
		text, err := yaml.Marshal(crd)
		if err != nil {
			return nil, err
		}
		spec := object.Fields(crd, "spec")
		documents = append(documents, string(text))
		r.Definitions = append(r.Definitions, object.Map{"spec": object.Map{"group": spec["group"], "names": spec["names"], "scope": spec["scope"]}})
	}
	r.CRDs = strings.Join(documents, "---\n")
	return r, nil
}

// definition is the CRD of the releases.
func definition(request Request, root *chart.Chart) ([]byte, error) {
	kind := windlass.CustomResource[windlass.Empty, release.Status](windlass.CRD{
		APIVersion: request.Parent.APIVersion, Kind: request.Parent.Kind, Plural: request.Plural,
		Columns: []windlass.Column{
			windlass.ReadyColumn,
			{Name: "Chart", Type: "string", JSONPath: ".status.chart"},
			{Name: "Revision", Type: "integer", JSONPath: ".status.revision"},
		},
	})
	manifest, err := windlass.Fake{}.Manifest(windlass.Plugin{CRDs: []any{kind}})
	if err != nil {
		return nil, err
	}
	supplied := []string{"global"}
	for _, dependency := range root.Metadata.Dependencies {
		supplied = append(supplied, cmp.Or(dependency.Alias, dependency.Name))
	}
	for _, subchart := range root.Dependencies() {
		supplied = append(supplied, subchart.Name())
	}
	crd := object.Items(manifest, "crds")[0]
	rootSchema := object.Fields(object.Items(crd, "spec", "versions")[0], "schema", "openAPIV3Schema")
	delete(rootSchema, "required")
	object.Set(rootSchema, schema.ForSpec(root.Schema, root.Values, supplied), "properties", "spec")
	return json.Marshal(crd)
}

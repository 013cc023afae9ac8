// Package bundle is what the importer packs into a plugin, and the engine reads from it.
package bundle

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"windlass.dev/helm/internal/object"
)

// The packed files.
const (
	SettingsFile = "settings.json"
	CRDFile      = "crd.json"
	ChartFile    = "chart.tar"
)

// Settings are what the importer found out, and was told.
type Settings struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	// ChartDigest is of the chart alone, and Engine names the code that renders it.
	ChartDigest string `json:"chartDigest"`
	Engine      string `json:"engine"`

	Parent   object.Kind `json:"parent"`
	Children Accesses    `json:"children"`
	Reads    Accesses    `json:"reads"`

	// Lines are the marks of the lines that may draw a random value.
	Lines []string `json:"lines"`
	// ListsAPIs says that a template uses .Capabilities.APIVersions in another way than by Has.
	ListsAPIs      bool `json:"listsAPIs"`
	HasDeleteHooks bool `json:"hasDeleteHooks"`
}

// Access is a kind that the plugin declares.
type Access struct {
	Kind         object.Kind `json:"kind"`
	Optional     bool        `json:"optional,omitempty"`
	AnyNamespace bool        `json:"anyNamespace,omitempty"`
	// List is for reads: not only by name.
	List bool `json:"list,omitempty"`
	// FromChart is for children: the chart brings the kind's CRD.
	FromChart bool     `json:"fromChart,omitempty"`
	Yielded   []string `json:"yielded,omitempty"`
}

// Accesses hold one version of each kind.
type Accesses []*Access

// Find gives nil unless that very version is declared.
func (all Accesses) Find(kind object.Kind) *Access {
	if at := slices.IndexFunc(all, func(access *Access) bool { return access.Kind == kind }); at >= 0 {
		return all[at]
	}
	return nil
}

// PackChart writes a chart and its subcharts as one archive, the same for the same chart. It is neither
// compressed nor has comments in its values, since every render reads it.
func PackChart(root *chart.Chart) ([]byte, error) {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	err := errors.Join(packInto(writer, root, ""), writer.Close())
	return packed.Bytes(), err
}

func packInto(writer *tar.Writer, c *chart.Chart, folder string) error {
	metadata, err := json.Marshal(c.Metadata)
	if err != nil {
		return err
	}
	values, err := json.Marshal(c.Values)
	if err != nil {
		return err
	}
	files := []*common.File{{Name: "Chart.yaml", Data: metadata}}
	if c.Values != nil {
		files = append(files, &common.File{Name: "values.yaml", Data: values})
	}
	if c.Schema != nil {
		files = append(files, &common.File{Name: "values.schema.json", Data: c.Schema})
	}
	files = slices.Concat(files, c.Templates, c.Files)
	slices.SortFunc(files, func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) })
	for _, file := range files {
		if err := writer.WriteHeader(&tar.Header{Name: folder + file.Name, Size: int64(len(file.Data))}); err != nil {
			return err
		}
		if _, err := writer.Write(file.Data); err != nil {
			return err
		}
	}
	for _, subchart := range Subcharts(c) {
		if err := packInto(writer, subchart, folder+"charts/"+object.Digest(nameOf(subchart))[:8]+"/"); err != nil {
			return err
		}
	}
	return nil
}

func nameOf(c *chart.Chart) string { return c.Name() + " " + c.Metadata.Version }

// Subcharts come in a fixed order, unlike Helm's.
func Subcharts(c *chart.Chart) []*chart.Chart {
	return slices.SortedFunc(slices.Values(c.Dependencies()), func(a, b *chart.Chart) int {
		return strings.Compare(nameOf(a), nameOf(b))
	})
}

// LoadChart reads what [PackChart] wrote.
func LoadChart(packed []byte) (*chart.Chart, error) {
	var files []*archive.BufferedFile
	rest := bytes.NewReader(packed)
	for reader := tar.NewReader(rest); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return loader.LoadFiles(files)
		} else if err != nil {
			return nil, err
		} else if header.Size > int64(rest.Len()) {
			return nil, io.ErrUnexpectedEOF
		}
		files = append(files, &archive.BufferedFile{Name: header.Name, Data: packed[len(packed)-rest.Len():][:header.Size]})
	}
}

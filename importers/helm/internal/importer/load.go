package importer

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/schema"
)

// maxChartBytes is for a chart with its subcharts, unpacked. Every render has it in memory.
const maxChartBytes = 32 << 20

func load(path string) (*chart.Chart, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		// Before Helm reads the whole folder to find that out.
		if _, err := os.Stat(filepath.Join(path, "Chart.yaml")); err != nil {
			return nil, errors.New("it has no Chart.yaml")
		}
	}
	archive.MaxDecompressedChartSize = maxChartBytes
	root, err := loader.Load(path)
	if err != nil {
		return nil, err
	}
	if root.Metadata.Type == "library" {
		return nil, errors.New("it is a library chart, which cannot be installed")
	}
	if !slices.Contains([]string{chart.APIVersionV1, chart.APIVersionV2}, root.Metadata.APIVersion) {
		return nil, fmt.Errorf("its Chart.yaml has the apiVersion %q, and not v1 or v2", root.Metadata.APIVersion)
	}
	for _, dependency := range root.Metadata.Dependencies {
		if !slices.ContainsFunc(root.Dependencies(), func(c *chart.Chart) bool { return c.Name() == dependency.Name }) {
			return nil, fmt.Errorf("its dependency %s is not in charts/; run `helm dependency build`", dependency.Name)
		}
	}
	if sizeOf(root) > maxChartBytes {
		return nil, fmt.Errorf("it is larger than %d MiB with its subcharts", maxChartBytes>>20)
	}
	return root, containSchemas(root)
}

func sizeOf(c *chart.Chart) (size int) {
	for _, file := range slices.Concat(c.Templates, c.Files) {
		size += len(file.Data)
	}
	for _, subchart := range c.Dependencies() {
		size += sizeOf(subchart)
	}
	return size + len(c.Schema)
}

func containSchemas(c *chart.Chart) (err error) {
	if len(bytes.TrimSpace(c.Schema)) == 0 {
		c.Schema = nil
	} else if c.Schema, err = schema.SelfContained(c.Schema); err != nil {
		return fmt.Errorf("%s/values.schema.json: %w", c.ChartFullPath(), err)
	}
	for _, subchart := range bundle.Subcharts(c) {
		if err := containSchemas(subchart); err != nil {
			return err
		}
	}
	return nil
}

func loadValues(paths []string) (object.Map, error) {
	merged := object.Map{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		values, err := loader.LoadValues(bytes.NewReader(text))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		merged = loader.MergeMaps(merged, values)
	}
	return merged, nil
}

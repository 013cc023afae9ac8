package release

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"strconv"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

const maxRecordBytes = 32 << 20

// helmRecord gives the revision of the Helm release of this name, or 0, and the objects that Helm rendered for it.
func (p *pass) helmRecord() (revision int, objects []object.Object, _ error) {
	selector := &windlass.LabelSelector{MatchLabels: map[string]string{"owner": "helm", "name": p.parent.Name, "status": "deployed"}}
	records, err := kindOf(object.Secret).Read(p.ctx, windlass.Query{Namespace: p.parent.Namespace, LabelSelector: selector, Unwatched: true})
	for _, record := range records {
		if number, _ := strconv.Atoi(object.Text(*record, "metadata", "labels", "version")); number > revision {
			revision, objects = number, p.recorded(object.Layers(object.At(*record, "data", "release")))
		}
	}
	return revision, objects, err
}

// recorded gives nothing for a record that cannot be read.
func (p *pass) recorded(layers []string) (objects []object.Object) {
	if len(layers) == 0 {
		return nil
	}
	type part struct{ Manifest string }
	var record struct {
		Manifest string
		Hooks    []part
	}
	reader, err := gzip.NewReader(bytes.NewReader([]byte(layers[len(layers)-1])))
	if err != nil || json.NewDecoder(io.LimitReader(reader, maxRecordBytes)).Decode(&record) != nil {
		return nil
	}
	for _, part := range append(record.Hooks, part{record.Manifest}) {
		found, _ := render.Documents(part.Manifest, render.Release{Name: p.parent.Name, Namespace: p.parent.Namespace})
		objects = append(objects, found...)
	}
	return objects
}

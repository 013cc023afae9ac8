package release

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"windlass.dev/helm/internal/object"
	"windlass.dev/windlass"
)

// answered is a call of `lookup`. A query with no name is for a list, and one with no namespace for all that are granted.
type answered struct {
	Query  object.ID `json:"query"`
	Digest string    `json:"digest"`
	// Own are the release's objects in the answer.
	Own []object.Map `json:"own,omitempty"`
}

// lookups serves `lookup` for one pass.
type lookups struct {
	*pass
	state      *state
	heedsEdits bool
	// hidden are not found.
	hidden map[object.ID]bool

	found         map[object.ID][]object.Map
	answered      []answered
	foundChildren map[object.ID]bool
	failure       error
}

func (p *pass) newLookups(s *state, heedsEdits bool) *lookups {
	return &lookups{pass: p, state: s, heedsEdits: heedsEdits, found: map[object.ID][]object.Map{}, foundChildren: map[object.ID]bool{}}
}

var configMap = object.Kind{APIVersion: "v1", Kind: "ConfigMap"}

func (l *lookups) lookup(apiVersion, kind, namespace, name string) (object.Map, error) {
	query := object.ID{Kind: object.Kind{APIVersion: apiVersion, Kind: kind}, Namespace: namespace, Name: name}
	found, isKnown := l.found[query]
	if !isKnown {
		if found, l.failure = l.answer(l.state, query, l.heedsEdits); l.failure != nil {
			return nil, l.failure
		}
		l.found[query], l.answered = found, append(l.answered, answered{Query: query, Digest: digestOf(found)})
	}
	id := query
	id.Namespace = cmp.Or(l.namespaceOf(query), l.parent.Namespace)
	var result any
	switch {
	case name == "":
		result = object.Map{"apiVersion": apiVersion, "kind": kind + "List", "metadata": object.Map{}, "items": append([]object.Map{}, found...)}
	case l.hidden[id]:
		return object.Map{}, nil
	case len(found) > 0:
		result = found[0]
		if l.isReleases(found[0]) {
			l.foundChildren[id] = true
		}
	default:
		return object.Map{}, nil
	}
	return copyOf(result)
}

// isReleases says whether an object is this release's child, or is to become one.
func (p *pass) isReleases(live object.Map) bool {
	helmRelease := object.Annotation(live, "meta.helm.sh/release-namespace") + "/" + object.Annotation(live, helmReleaseMark)
	return strings.HasSuffix(object.Annotation(live, ownerMark), "/"+p.parent.UID) || helmRelease == p.parent.Namespace+"/"+p.parent.Name
}

// copyOf may be changed by a template, and has numbers as client-go gives them.
func copyOf(value any) (object.Map, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	copied, err := object.Decode(encoded)
	for _, leaf := range object.Leaves(object.Fields(copied)) {
		if number, isNumber := leaf.Value.(json.Number); !isNumber {
			continue
		} else if whole, err := number.Int64(); err == nil {
			leaf.Set(whole)
		} else if fraction, err := number.Float64(); err == nil {
			leaf.Set(fraction)
		}
	}
	return object.Fields(copied), err
}

// find is a watched read.
func (p *pass) find(query object.ID) (found []object.Map, _ error) {
	access := p.settings.Reads.Find(query.Kind)
	if access == nil || query.Name == "" && !access.List {
		message := fmt.Sprintf("the chart looks up %s; import it again with --lookup %[1]s", query.Kind)
		return nil, windlass.Stalled("UndeclaredKind", message)
	}
	if query.Namespace != "" && p.isElsewhere(query) && !access.AnyNamespace {
		return nil, otherNamespace("looks up", query)
	}
	objects, err := kindOf(query.Kind).Read(p.ctx, windlass.Query{Namespace: p.namespaceOf(query), Name: query.Name})
	for _, one := range objects {
		// A render that read its own result would never rest.
		if object.Text(*one, "type") != stateType {
			found = append(found, *one)
		}
	}
	return found, err
}

func otherNamespace(verb string, id object.ID) error {
	message := fmt.Sprintf("the chart %s a %s in %s; import it again with --allow-namespace %[3]s", verb, id.Kind.Kind, id.Namespace)
	return windlass.Stalled("NotGranted", message)
}

func digestOf(found []object.Map) string {
	found = append([]object.Map{}, found...)
	for i, one := range found {
		metadata := maps.Clone(object.Fields(one, "metadata"))
		delete(metadata, "resourceVersion")
		found[i] = maps.Clone(one)
		found[i]["metadata"] = metadata
	}
	return object.Digest(found)
}

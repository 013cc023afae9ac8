package release

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
	"windlass.dev/windlass"
)

// answered is a call of `lookup`. A query with no name is for a list, and one with no namespace for all that are granted.
type answered struct {
	Query  object.ID `json:"query"`
	Digest string    `json:"digest"`
}

// lookups serves `lookup` for one pass.
type lookups struct {
	*pass
	// remembered are the Secrets and ConfigMaps of the last rendering. One that has been deleted is looked up as it
	// was, so that a password which the chart reads back from it is not lost.
	remembered map[object.ID]json.RawMessage
	// hidden are not found.
	hidden map[object.ID]bool

	found         map[object.ID][]object.Map
	answered      []answered
	foundChildren map[object.ID]bool
	failure       error
}

func (p *pass) newLookups(last *rendering) *lookups {
	l := &lookups{
		pass: p, remembered: map[object.ID]json.RawMessage{},
		found: map[object.ID][]object.Map{}, foundChildren: map[object.ID]bool{},
	}
	for _, item := range cmp.Or(last, &rendering{}).Items {
		if kind := item.ID.Kind; item.Body != nil && item.Hook == nil && !p.isElsewhere(item.ID) && (kind == object.Secret || kind == configMap) {
			l.remembered[item.ID] = item.Body
		}
	}
	return l
}

var configMap = object.Kind{APIVersion: "v1", Kind: "ConfigMap"}

func (l *lookups) lookup(apiVersion, kind, namespace, name string) (object.Map, error) {
	query := object.ID{Kind: object.Kind{APIVersion: apiVersion, Kind: kind}, Namespace: namespace, Name: name}
	found, isKnown := l.found[query]
	if !isKnown {
		if found, l.failure = l.find(query); l.failure != nil {
			return nil, l.failure
		}
		l.found[query], l.answered = found, append(l.answered, answered{query, digestOf(found)})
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
	case l.remembered[id] != nil:
		result, l.foundChildren[id] = l.remembered[id], true
	default:
		return object.Map{}, nil
	}
	return copyOf(result)
}

// isReleases says whether an object is this release's child, or is to become one.
func (l *lookups) isReleases(live object.Map) bool {
	helmRelease := object.Annotation(live, "meta.helm.sh/release-namespace") + "/" + object.Annotation(live, "meta.helm.sh/release-name")
	return strings.HasSuffix(object.Annotation(live, ownerMark), "/"+l.parent.UID) || helmRelease == l.parent.Namespace+"/"+l.parent.Name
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
	found = slices.Clone(found)
	for i, one := range found {
		metadata := maps.Clone(object.Fields(one, "metadata"))
		delete(metadata, "resourceVersion")
		found[i] = maps.Clone(one)
		found[i]["metadata"] = metadata
	}
	return object.Digest(found)
}

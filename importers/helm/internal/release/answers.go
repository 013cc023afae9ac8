package release

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
)

// answer is what `lookup` finds. Helm looks before it writes, so the release's own objects are found as they were when
// the revision first asked, unless someone else has edited them since and heedsEdits.
func (p *pass) answer(s *state, query object.ID, heedsEdits bool) ([]object.Map, error) {
	live, err := p.find(query)
	if err != nil {
		return nil, err
	}
	last := cmp.Or(s.rendering, &rendering{})
	at := slices.IndexFunc(last.Lookups, func(earlier answered) bool { return earlier.Query == query })
	// Whoever can edit the release's Secret must not get to answer for other kinds.
	if at < 0 || last.Revision != s.Revision || !s.isSealed && last.Lookups[at].Own != nil && !isRemembered(query.Kind) {
		if !heedsEdits && s.Revision == 1 {
			return slices.DeleteFunc(live, p.isReleases), nil
		} else if len(live) == 0 {
			return p.remembered(last, query), nil
		}
		return sorted(live), nil
	}
	found := slices.Clone(last.Lookups[at].Own)
	for _, one := range live {
		id := p.idOf(query.Kind, one)
		if rendered := last.item(id); rendered == nil && !p.isReleases(one) || heedsEdits && rendered != nil && isEdited(one, *rendered) {
			found = append(slices.DeleteFunc(found, func(own object.Map) bool { return p.idOf(query.Kind, own) == id }), one)
		}
	}
	return sorted(found), nil
}

func sorted(found []object.Map) []object.Map {
	key := func(one object.Map) string {
		return object.Text(one, "metadata", "namespace") + "/" + object.Text(one, "metadata", "name")
	}
	slices.SortFunc(found, func(a, b object.Map) int { return cmp.Compare(key(a), key(b)) })
	return found
}

func (p *pass) idOf(kind object.Kind, live object.Map) object.ID {
	namespace := cmp.Or(object.Text(live, "metadata", "namespace"), p.parent.Namespace)
	return object.ID{Kind: kind, Namespace: namespace, Name: object.Text(live, "metadata", "name")}
}

func (r *rendering) item(id object.ID) *item {
	if at := slices.IndexFunc(r.Items, func(i item) bool { return i.ID == id }); at >= 0 {
		return &r.Items[at]
	}
	return nil
}

func isEdited(live object.Map, rendered item) bool {
	// Both get numbers of one type.
	ours, _ := copyOf(rendered.Body)
	live, _ = copyOf(live)
	theirs := object.ByPath(live)
	return slices.ContainsFunc(object.Leaves(ours), func(leaf object.Leaf) bool {
		their := theirs[leaf.Path]
		isSet := leaf.Value != nil && (leaf.Value != "" || strings.HasPrefix(leaf.Path, "/data/"))
		return isSet && their != nil && fmt.Sprint(their) != fmt.Sprint(leaf.Value)
	})
}

func isRemembered(kind object.Kind) bool { return kind == object.Secret || kind == configMap }

// remembered finds a Secret or ConfigMap that has been deleted as it was last rendered, so that a password which the
// chart reads back from it is not lost.
func (p *pass) remembered(last *rendering, query object.ID) []object.Map {
	query.Namespace = cmp.Or(query.Namespace, p.parent.Namespace)
	item := last.item(query)
	if item == nil || item.Body == nil || item.Hook != nil || p.isElsewhere(query) || !isRemembered(query.Kind) {
		return nil
	}
	body, _ := copyOf(item.Body)
	if body == nil {
		return nil
	}
	object.Set(body, "/"+p.parent.UID, "metadata", "annotations", ownerMark)
	return []object.Map{body}
}

// record gives the answers, each with the release's own objects among it.
func (l *lookups) record(rendered *rendering) []answered {
	for i, asked := range l.answered {
		for _, one := range l.found[asked.Query] {
			if l.isReleases(one) || rendered.item(l.idOf(asked.Query.Kind, one)) != nil {
				l.answered[i].Own = append(l.answered[i].Own, one)
			}
		}
	}
	return l.answered
}

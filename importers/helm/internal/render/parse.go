package render

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"sigs.k8s.io/yaml"

	"windlass.dev/helm/internal/object"
)

func parse(files map[string]string, release Release) (objects []object.Object, _ error) {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		found, err := Documents(files[name], release)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		objects = append(objects, slices.DeleteFunc(found, func(o object.Object) bool { return HookOf(o.Body).neverRuns() })...)
	}
	// Unknown kinds go last.
	rank := func(o object.Object) uint { return uint(slices.Index(releaseutil.InstallOrder, o.ID.Kind.Kind)) }
	slices.SortStableFunc(objects, func(a, b object.Object) int { return cmp.Compare(rank(a), rank(b)) })
	return objects, nil
}

// Documents reads the objects in one file, with a list's items in place of the list.
func Documents(text string, release Release) (objects []object.Object, _ error) {
	documents := releaseutil.SplitManifests(text)
	names := slices.Collect(maps.Keys(documents))
	sort.Sort(releaseutil.BySplitManifestsOrder(names))
	for _, name := range names {
		encoded, err := yaml.YAMLToJSON([]byte(documents[name] + "\n"))
		if err != nil {
			return nil, err
		}
		document, err := object.Decode(encoded)
		if err != nil {
			return nil, err
		}
		items := []any{document}
		if _, isList := object.Fields(document)["items"]; isList && strings.HasSuffix(object.Text(document, "kind"), "List") {
			items = object.Items(document, "items")
		}
		for _, item := range items {
			if body, isObject := item.(object.Map); item == nil || isObject && len(body) == 0 {
				continue
			}
			found, err := identify(object.Fields(item), release)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found)
		}
	}
	return objects, nil
}

func identify(body object.Map, release Release) (object.Object, error) {
	kind := object.Kind{APIVersion: object.Text(body, "apiVersion"), Kind: object.Text(body, "kind")}
	if kind.APIVersion == "" || kind.Kind == "" {
		return object.Object{}, errors.New("a document has no apiVersion or no kind")
	}
	// Only a child with a name can be run once, or be found again.
	if prefix := object.Text(body, "metadata", "generateName"); prefix != "" && object.At(body, "metadata", "name") == nil {
		object.Set(body, prefix+object.Digest(release.Namespace, release.Name)[:5], "metadata", "name")
	}
	name := object.Text(body, "metadata", "name")
	if name == "" {
		return object.Object{}, fmt.Errorf("a %s has no metadata.name, or one that is not a string", kind.Kind)
	}
	if kind == object.Secret {
		foldStringData(body)
	}
	namespace := cmp.Or(object.Text(body, "metadata", "namespace"), release.Namespace)
	return object.Object{ID: object.ID{Kind: kind, Namespace: namespace, Name: name}, Body: body}, nil
}

// foldStringData gives a Secret the form that it has in the cluster.
func foldStringData(secret object.Map) {
	plain := object.Fields(secret, "stringData")
	for key, value := range plain {
		if text, ok := value.(string); ok {
			object.Set(secret, base64.StdEncoding.EncodeToString([]byte(text)), "data", key)
			delete(plain, key)
		}
	}
	if plain != nil && len(plain) == 0 {
		delete(secret, "stringData")
	}
}

// DefinedKinds lists the served versions of a CRD's kind.
func DefinedKinds(crd object.Map) (kinds []object.Kind) {
	for _, version := range object.Items(crd, "spec", "versions") {
		if object.At(version, "served") == true {
			apiVersion := object.Text(crd, "spec", "group") + "/" + object.Text(version, "name")
			kinds = append(kinds, object.Kind{APIVersion: apiVersion, Kind: object.Text(crd, "spec", "names", "kind")})
		}
	}
	return kinds
}

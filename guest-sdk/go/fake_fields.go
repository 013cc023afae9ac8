package windlass

import (
	"slices"
	"strconv"
	"strings"
)

const alwaysShown = "/apiVersion /kind /metadata/name /metadata/namespace /metadata/uid /metadata/labels " +
	"/metadata/creationTimestamp /metadata/deletionTimestamp"

// shown is what the host shows a plugin of these objects.
func (a access) shown(texts []string) (shown []string) {
	fields := pathsOf(a.Fields)
	if a.Fields == nil {
		fields = fieldPaths{{}}
	}
	withIdentity := slices.Concat(fields, pathsOf(strings.Fields(alwaysShown)))
	for _, text := range texts {
		object := mapOf(text)
		metadata, _ := object["metadata"].(Map)
		delete(metadata, "managedFields")
		if !a.OmitEmpty || fields.findAnyIn(object) {
			shown = append(shown, encode(withIdentity.cut(object)))
		}
	}
	return shown
}

// fieldPaths are JSON pointers, taken apart.
type fieldPaths [][]string

func pathsOf(pointers []string) (paths fieldPaths) {
	unescape := strings.NewReplacer("~1", "/", "~0", "~")
	for _, pointer := range pointers {
		var path []string
		for _, token := range strings.Split(pointer, "/")[1:] {
			path = append(path, unescape.Replace(token))
		}
		paths = append(paths, path)
	}
	return paths
}

func (paths fieldPaths) wantWhole() bool {
	return slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 })
}

// eachWanted visits the members that the paths lead through, each with its key and the rest of those paths.
func (paths fieldPaths) eachWanted(value any, visit func(key string, member any, rest fieldPaths)) {
	offer := func(key string, member any) {
		var rest fieldPaths
		for _, path := range paths {
			if path[0] == key || path[0] == "*" {
				rest = append(rest, path[1:])
			}
		}
		if rest != nil {
			visit(key, member, rest)
		}
	}
	switch value := value.(type) {
	case Map:
		for key, member := range value {
			offer(key, member)
		}
	case []any:
		for index, item := range value {
			offer(strconv.Itoa(index), item)
		}
	}
}

func (paths fieldPaths) cut(value any) any {
	if paths.wantWhole() {
		return value
	}
	switch value.(type) {
	case Map:
		members := Map{}
		paths.eachWanted(value, func(key string, member any, rest fieldPaths) { members[key] = rest.cut(member) })
		return members
	case []any:
		items := []any{}
		paths.eachWanted(value, func(_ string, item any, rest fieldPaths) { items = append(items, rest.cut(item)) })
		return items
	}
	return value
}

func (paths fieldPaths) findAnyIn(value any) (found bool) {
	if paths.wantWhole() {
		return value != nil
	}
	paths.eachWanted(value, func(_ string, member any, rest fieldPaths) { found = found || rest.findAnyIn(member) })
	return found
}

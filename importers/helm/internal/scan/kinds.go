package scan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"

	"windlass.dev/helm/internal/object"
)

var (
	comment        = regexp.MustCompile(`(?s)\{\{-?\s*/\*.*?\*/\s*-?\}\}`)
	documentStart  = regexp.MustCompile(`(?m)^\s*---.*$|\{\{-?\s*define\s.*?\}\}`)
	leadingActions = regexp.MustCompile(`^(\s*\{\{.*?\}\})+`)
	field          = regexp.MustCompile(`^(\s*)(- +)?["']?([\w./-]+)["']?:(?:\s+(.*?))?(?:\s+#.*)?\s*$`)
	testHook       = regexp.MustCompile(`(?m)helm\.sh/hook["']?:\s*["']?test(-success|-failure)?["']?\s*$`)
	apiVersionText = regexp.MustCompile(`\b[a-z][a-z0-9-]*(\.[a-z0-9-]+)+/v\d\w*`)
	versionText    = regexp.MustCompile(`v(\d+)(alpha|beta)?(\d*)$`)
	kindText       = regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`)
	reference      = regexp.MustCompile(`(?:include|template)\s+"([^"]+)"|\.Values((?:\.\w+)+)|(\$\w+)`)
)

// document is what the lines of one YAML document say of its objects, each as it is written.
type document struct {
	apiVersions, kinds, namespaces []string
}

// documents go by indentation alone, since a template is not YAML.
func documents(text string) (all []document) {
	for _, part := range documentStart.Split(comment.ReplaceAllString(text, ""), -1) {
		if testHook.MatchString(part) {
			continue
		}
		type key struct {
			column int
			name   string
		}
		var found document
		var path []key
		for line := range strings.Lines(part) {
			match := field.FindStringSubmatch(leadingActions.ReplaceAllString(line, ""))
			if match == nil {
				continue
			}
			column, value := len(match[1])+len(match[2]), strings.Trim(match[4], `"'`)
			path = append(slices.DeleteFunc(path, func(k key) bool { return k.column >= column }), key{column, match[3]})
			names := ""
			for _, k := range path {
				names += "/" + k.name
			}
			switch strings.TrimPrefix(names, "/items") {
			case "/apiVersion":
				found.apiVersions = append(found.apiVersions, value)
			case "/kind":
				found.kinds = append(found.kinds, value)
			case "/metadata/namespace":
				found.namespaces = append(found.namespaces, value)
			}
		}
		all = append(all, found)
	}
	return all
}

func isTemplated(text string) bool { return strings.Contains(text, "{{") }

// finder works out the kinds of one file's documents.
type finder struct {
	*Survey
	text   string
	values object.Map
}

// expand adds to a piece of template the text of all that it refers to, as far as depth goes.
func (f finder) expand(text string, depth int) string {
	if depth == 0 {
		return text
	}
	for _, match := range reference.FindAllStringSubmatch(text, 32) {
		if match[1] != "" {
			text += " " + f.expand(f.definitions[match[1]], depth-1)
		} else if match[2] != "" {
			text += " " + object.Text(f.values, strings.Split(match[2][1:], ".")...)
		} else {
			assignments := regexp.MustCompile(regexp.QuoteMeta(match[3])+`\s*:?=(.*)`).FindAllStringSubmatch(f.text, 8)
			for _, assignment := range assignments {
				text += " " + f.expand(assignment[1], depth-1)
			}
		}
	}
	return text
}

func (f finder) kindsOf(d document) (kinds []object.Kind) {
	var apiVersions []string
	isOpen := false
	for _, written := range d.apiVersions {
		if isTemplated(written) {
			apiVersions, isOpen = append(apiVersions, apiVersionText.FindAllString(f.expand(written, 3), -1)...), true
		} else {
			apiVersions = append(apiVersions, written)
		}
	}
	for _, written := range d.kinds {
		for _, name := range f.names(written, apiVersions) {
			if len(d.apiVersions) == 0 || !kindText.MatchString(name) || strings.HasSuffix(name, "List") || slices.Contains(retired, name) {
				continue
			}
			if kind, ok := f.resolve(name, apiVersions, isOpen); ok {
				kinds = append(kinds, kind)
			} else if name != "CustomResourceDefinition" {
				f.unresolved[name] = true
			}
		}
	}
	return kinds
}

// names are those that a `kind:` may come to.
func (f finder) names(written string, apiVersions []string) (names []string) {
	if !isTemplated(written) {
		return []string{written}
	}
	text := f.expand(written, 3)
	switch {
	case strings.Contains(text, "RoleBinding"):
		return []string{"RoleBinding", "ClusterRoleBinding"}
	case slices.Contains(apiVersions, builtIn["Role"].APIVersion):
		return []string{"Role", "ClusterRole"}
	case slices.Contains(apiVersions, "apps/v1") || strings.Contains(text, "Deployment") || strings.Contains(text, "StatefulSet"):
		return []string{"Deployment", "StatefulSet", "DaemonSet"}
	}
	for _, match := range regexp.MustCompile(`(?:^|["}\s])([A-Z]\w+)`).FindAllStringSubmatch(text, -1) {
		names = append(names, match[1])
	}
	return names
}

// resolve picks the newest of a document's apiVersions that may be the kind's. isOpen says that there may be others.
func (f finder) resolve(name string, apiVersions []string, isOpen bool) (best object.Kind, _ bool) {
	usual, isUsual := builtIn[name]
	if isUsual && (isOpen || slices.Contains(apiVersions, usual.APIVersion)) {
		return usual, true
	}
	for _, defined := range f.defined {
		if defined.Kind == name && (isOpen || slices.Contains(apiVersions, defined.APIVersion)) && isNewer(defined, best) {
			best = defined
		}
	}
	if best.Kind != "" {
		return best, true
	}
	for _, apiVersion := range apiVersions {
		kind := object.Kind{APIVersion: apiVersion, Kind: name}
		isCustom := strings.Contains(kind.Group(), ".") && !slices.ContainsFunc(slices.Collect(maps.Values(builtIn)), func(other object.Kind) bool {
			return other.Group() == kind.Group()
		})
		// A document may have the apiVersions of several kinds, each behind its own condition.
		if (len(apiVersions) == 1 || isCustom || kind.Group() == usual.Group()) && isNewer(kind, best) {
			best = kind
		}
	}
	return best, best.Kind != ""
}

// isNewer puts a stable version above any beta, and a beta above any alpha.
func isNewer(kind, than object.Kind) bool {
	rank := func(kind object.Kind) []int {
		parts := versionText.FindStringSubmatch(kind.APIVersion)
		if parts == nil {
			return nil
		}
		major, _ := strconv.Atoi(parts[1])
		minor, _ := strconv.Atoi(parts[3])
		return []int{slices.Index([]string{"alpha", "beta", ""}, parts[2]), major, minor}
	}
	return than.Kind == "" || slices.Compare(rank(kind), rank(than)) > 0
}

func (f finder) findChildren() {
	for _, d := range documents(f.text) {
		for _, kind := range f.kindsOf(d) {
			child := f.addChild(kind, false)
			for _, namespace := range d.namespaces {
				if !isTemplated(namespace) {
					f.reach(child, namespace)
				}
			}
		}
	}
}

func (f finder) findLookups(file *source) {
	for _, tree := range file.trees {
		visit(tree.Root, func(node parse.Node) {
			command, ok := node.(*parse.CommandNode)
			if !ok || len(command.Args) < 3 || command.Args[0].String() != "lookup" {
				return
			}
			// As it would be written after a key: a literal's text, or else an action.
			written := make([]string, 4)
			for i := range written {
				written[i] = "{{}}"
				if i+1 >= len(command.Args) {
					continue
				} else if literal, ok := command.Args[i+1].(*parse.StringNode); ok {
					written[i] = literal.Text
				} else {
					written[i] = fmt.Sprintf("{{ %s }}", command.Args[i+1])
				}
			}
			for _, kind := range f.kindsOf(document{apiVersions: written[:1], kinds: written[1:2]}) {
				if read := f.addRead(kind, written[3] == "", false); !isTemplated(written[2]) {
					f.reach(read, written[2])
				}
			}
		})
	}
}

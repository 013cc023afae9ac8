// Package schema carries a chart's values.schema.json over to a plugin.
package schema

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
)

const (
	preserveUnknown = "x-kubernetes-preserve-unknown-fields"
	// maxBytes leaves a CRD room in etcd.
	maxBytes = 512 << 10
	// maxDepth fits in the nesting that a manifest may have.
	maxDepth = 16
	// maxNodes stops references that multiply.
	maxNodes = 20_000
)

// ForSpec says as much of a schema as a CRD can, and never refuses values that the schema would take.
//
// The schema is of the values once they are merged with the defaults. So a spec may leave out what has a default, may
// have a null anywhere outside a list, and gets no defaults of its own. Unknown fields are kept, or a misspelt one would
// go unnoticed. supplied are the top-level keys that others may fill in: the subcharts' and `global`.
func ForSpec(schemaJSON []byte, defaults object.Map, supplied []string) object.Map {
	root, _ := object.Decode(schemaJSON)
	if fields := object.Fields(root); fields["properties"] != nil {
		fields["type"] = "object"
	}
	for depth, hasDescriptions := maxDepth, true; ; hasDescriptions = false {
		c := converter{root: root, hasDescriptions: hasDescriptions}
		spec := c.convert(root, place{depth: depth, defaults: defaults, supplied: supplied})
		if spec["type"] != "object" {
			return object.Map{"type": "object", preserveUnknown: true}
		}
		delete(spec, "nullable")
		if encoded, _ := json.Marshal(spec); len(encoded) <= maxBytes && c.nodes <= maxNodes || depth == 0 {
			return spec
		} else if !hasDescriptions {
			depth--
		}
	}
}

type converter struct {
	root            any
	hasDescriptions bool
	nodes           int
}

type place struct {
	depth int
	// defaults are the chart's values here.
	defaults any
	// supplied lists keys that may get values from elsewhere, and isSupplied says that this is within one.
	supplied   []string
	isSupplied bool
	// references have led here.
	references []string
}

func (c *converter) convert(node any, at place) object.Map {
	source, at := c.follow(object.Fields(node), at)
	out := object.Map{"nullable": true}
	if c.nodes++; c.nodes > maxNodes || at.depth < 0 {
		source = nil
	}
	if description := object.Text(source, "description"); description != "" && c.hasDescriptions {
		out["description"] = description
	}
	types := typesOf(source)
	switch strings.Join(types, " ") {
	case "object":
		c.object(source, out, at)
	case "array":
		out["items"] = c.convert(source["items"], place{depth: at.depth - 1, references: at.references})
		if source["prefixItems"] != nil {
			out["items"] = c.convert(nil, at)
		}
		copyNumbers(source, out, "minItems", "maxItems")
	case "string":
		copyNumbers(source, out, "minLength", "maxLength")
		if _, err := regexp.Compile(object.Text(source, "pattern")); err == nil && object.Text(source, "pattern") != "" {
			out["pattern"] = source["pattern"]
		}
	case "integer", "number":
		copyBounds(source, out)
	case "boolean":
	case "integer string":
		out["x-kubernetes-int-or-string"] = true
		return out
	default:
		types, out[preserveUnknown] = nil, true
	}
	if types != nil {
		out["type"] = types[0]
	}
	allowed := object.Items(source, "enum")
	if constant, ok := source["const"]; ok {
		allowed = []any{constant}
	}
	// An object in the spec is only a part of the merged one.
	if len(allowed) == 0 || slices.ContainsFunc(allowed, func(value any) bool { return object.Fields(value) != nil }) {
		return out
	}
	// The API server lets no null through an enum, even one that lists it. A null also removes a default.
	if !slices.Contains(allowed, nil) && at.defaults == nil && !at.isSupplied {
		out["enum"] = allowed
	} else if out["type"] == "string" {
		var choices []string
		for _, value := range allowed {
			if text, isText := value.(string); isText {
				choices = append(choices, regexp.QuoteMeta(text))
			}
		}
		out["pattern"] = "^(" + strings.Join(choices, "|") + ")$"
	}
	return out
}

// follow resolves references within the file. One that leads elsewhere, or round in a circle, allows anything.
func (c *converter) follow(source object.Map, at place) (object.Map, place) {
	if all := object.Items(source, "allOf"); len(all) == 1 && source["type"] == nil && source["properties"] == nil {
		return c.follow(object.Fields(all[0]), at)
	}
	reference := object.Text(source, "$ref")
	if reference == "" {
		return source, at
	}
	pointer, isLocal := strings.CutPrefix(reference, "#/")
	pointer, err := url.PathUnescape(pointer)
	if !isLocal || err != nil || slices.Contains(at.references, reference) {
		return nil, at
	}
	keys := strings.Split(pointer, "/")
	for i, key := range keys {
		keys[i] = strings.NewReplacer("~1", "/", "~0", "~").Replace(key)
	}
	at.references = append(slices.Clone(at.references), reference)
	return c.follow(object.Fields(c.root, keys...), at)
}

// typesOf are sorted, and lack null.
func typesOf(source object.Map) (types []string) {
	for _, name := range append(slices.Clone(object.Items(source, "type")), source["type"]) {
		if name := object.Text(name); name != "" && name != "null" {
			types = append(types, name)
		}
	}
	slices.Sort(types)
	if slices.Equal(types, []string{"integer", "number"}) {
		return types[1:]
	}
	return types
}

func (c *converter) object(source, out object.Map, at place) {
	out[preserveUnknown] = true
	within := func(key string) place {
		isSupplied := at.isSupplied || slices.Contains(at.supplied, key)
		return place{depth: at.depth - 1, defaults: object.At(at.defaults, key), isSupplied: isSupplied, references: at.references}
	}
	properties := object.Map{}
	for key, property := range object.Fields(source, "properties") {
		properties[key] = c.convert(property, within(key))
	}
	if len(properties) > 0 {
		out["properties"] = properties
	} else if others := object.Fields(source, "additionalProperties"); len(others) > 0 && source["patternProperties"] == nil {
		out["additionalProperties"] = c.convert(others, place{depth: at.depth - 1, isSupplied: true, references: at.references})
	}
	var required []any
	for _, name := range object.Items(source, "required") {
		key := object.Text(name)
		if _, hasDefault := object.Fields(at.defaults)[key]; !hasDefault && !within(key).isSupplied && properties[key] != nil {
			required = append(required, key)
		}
	}
	if required != nil {
		out["required"] = required
	}
}

func copyNumbers(source, out object.Map, keys ...string) {
	for _, key := range keys {
		if number, ok := source[key].(json.Number); ok {
			out[key] = number
		}
	}
}

// copyBounds writes exclusive ones as a CRD has them, which is as draft 4 did.
func copyBounds(source, out object.Map) {
	copyNumbers(source, out, "minimum", "maximum")
	for bound, exclusive := range map[string]string{"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"} {
		if number, ok := source[exclusive].(json.Number); ok {
			out[bound], out[exclusive] = number, true
		} else if source[exclusive] == true && out[bound] != nil {
			out[exclusive] = true
		}
	}
}

package windlass

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// CRD holds the parts of a CustomResourceDefinition that a schema does not give.
type CRD struct {
	// APIVersion is such as "example.com/v1".
	APIVersion, Kind string
	// Plural is the name in URLs, where the regular English plural is wrong.
	Plural        string
	ShortNames    []string
	ClusterScoped bool
	// Columns are shown by kubectl get, followed by Age.
	Columns []Column
	Scale   *Scale
	// Rules are checked by the API server.
	Rules []Rule

	// Storage marks this version of the kind as the stored one. The default is the hub, or else the first.
	Storage bool
	// Deprecated is the warning that users of this version get, if any.
	Deprecated string
	// Unserved keeps this version in the CRD, and out of the API.
	Unserved bool
}

// Column is a column of kubectl get. The type is string, integer, number, boolean or date.
type Column struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	JSONPath string `json:"jsonPath"`
}

// ReadyColumn shows the Ready condition.
var ReadyColumn = Column{"Ready", "string", `.status.conditions[?(@.type=="Ready")].status`}

// Scale is the scale subresource, with paths such as ".spec.replicas".
type Scale struct {
	SpecReplicasPath   string `json:"specReplicasPath"`
	StatusReplicasPath string `json:"statusReplicasPath"`
	LabelSelectorPath  string `json:"labelSelectorPath,omitempty"`
}

// CustomResource defines a kind with spec S and status T, whose schemas come from their types.
// Call it once for each version; they must agree on Plural, ShortNames and ClusterScoped.
//
// A field is required unless it is a pointer, has a default, or is omitempty or omitzero. The tags
// description, pattern and format take text; default, enum, minimum, maximum, minLength, maxLength,
// minItems and maxItems take JSON, though a string's default needs no quotes.
func CustomResource[S, T any](crd CRD) Kind[Object[S, T]] {
	kind := KindOf[Object[S, T]](crd.APIVersion, crd.Kind)
	kind.access.oneVersion = true
	kind.access.crd = func() Map {
		return crd.definition(schemaOf(reflect.TypeFor[S](), nil), schemaOf(reflect.TypeFor[T](), nil))
	}
	return kind
}

func (crd CRD) definition(spec, status Map) Map {
	group, versionName, _ := strings.Cut(crd.APIVersion, "/")
	singular := strings.ToLower(crd.Kind)
	plural := cmp.Or(crd.Plural, pluralOf(singular))
	names, subresources, scope := Map{"kind": crd.Kind, "singular": singular, "plural": plural}, Map{"status": Map{}}, "Namespaced"
	schema := rootSchema(spec, status)
	for _, rule := range crd.Rules {
		rule.addTo(schema)
	}
	version := Map{
		"name": versionName, "served": !crd.Unserved, "storage": crd.Storage,
		"subresources": subresources, "schema": Map{"openAPIV3Schema": schema},
	}
	if crd.Deprecated != "" {
		version["deprecated"], version["deprecationWarning"] = true, crd.Deprecated
	}
	if len(crd.ShortNames) > 0 {
		names["shortNames"] = crd.ShortNames
	}
	if crd.ClusterScoped {
		scope = "Cluster"
	}
	if crd.Scale != nil {
		subresources["scale"] = crd.Scale
	}
	if columns := slices.Clone(crd.Columns); len(columns) > 0 {
		// The server shows Age by itself only while there are no columns.
		if !slices.ContainsFunc(columns, func(column Column) bool { return column.Name == "Age" }) {
			columns = append(columns, Column{"Age", "date", ".metadata.creationTimestamp"})
		}
		version["additionalPrinterColumns"] = columns
	}
	return Map{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
		"metadata": Map{"name": plural + "." + group},
		"spec":     Map{"group": group, "scope": scope, "names": names, "versions": []Map{version}},
	}
}

func rootSchema(spec, status Map) Map {
	// The host writes a status before the plugin has returned one, so none of its fields is required.
	delete(status, "required")
	root := Map{"type": "object", "properties": Map{"spec": spec, "status": status}}
	if spec["required"] != nil {
		root["required"] = []string{"spec"}
	} else {
		// Defaults apply only inside an object that is there.
		spec["default"] = Map{}
	}
	return root
}

func pluralOf(singular string) string {
	endsWith := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(singular, ending) })
	}
	switch {
	case endsWith("s", "x", "z", "ch", "sh"):
		return singular + "es"
	case endsWith("y") && !endsWith("ay", "ey", "iy", "oy", "uy"):
		return strings.TrimSuffix(singular, "y") + "ies"
	default:
		return singular + "s"
	}
}

// schemaOf follows encoding/json. A type inside itself is left unchecked, as a CRD cannot recurse.
func schemaOf(t reflect.Type, enclosing []reflect.Type) Map {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	const unchecked = "x-kubernetes-preserve-unknown-fields"
	if slices.Contains(enclosing, t) {
		return Map{unchecked: true}
	}
	enclosing = append(enclosing, t)
	// The two unnamed interfaces are how k8s.io/apimachinery's Quantity, IntOrString and Time describe themselves.
	switch value := reflect.New(t).Interface().(type) {
	case interface{ OpenAPIV3OneOfTypes() []string }:
		return Map{"x-kubernetes-int-or-string": true}
	case interface{ OpenAPISchemaType() []string }:
		return Map{"type": value.OpenAPISchemaType()[0]}
	case *time.Time:
		return Map{"type": "string", "format": "date-time"}
	case *json.Number:
		return Map{"type": "number"}
	case json.Unmarshaler:
		return Map{unchecked: true}
	case encoding.TextUnmarshaler:
		return Map{"type": "string"}
	}
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return Map{"type": "string"}
	case t.Kind() == reflect.Bool:
		return Map{"type": "boolean"}
	case zero.CanFloat():
		return Map{"type": "number"}
	case zero.CanInt() && t.Bits() >= 32:
		return Map{"type": "integer", "format": fmt.Sprint("int", t.Bits())}
	case zero.CanInt():
		return Map{"type": "integer", "minimum": -1 << (t.Bits() - 1), "maximum": 1<<(t.Bits()-1) - 1}
	case zero.CanUint() && t.Bits() <= 32:
		return Map{"type": "integer", "minimum": 0, "maximum": int64(1)<<t.Bits() - 1}
	case zero.CanUint():
		return Map{"type": "integer", "minimum": 0}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return Map{"type": "string", "format": "byte"}
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return Map{"type": "array", "items": schemaOf(t.Elem(), enclosing)}
	case t.Kind() == reflect.Map && t.Elem().Kind() == reflect.Interface:
		return Map{"type": "object", unchecked: true}
	case t.Kind() == reflect.Map:
		return Map{"type": "object", "additionalProperties": schemaOf(t.Elem(), enclosing)}
	case t.Kind() == reflect.Struct:
		return structSchema(t, enclosing)
	case t.Kind() == reflect.Interface:
		return Map{unchecked: true}
	default:
		panic(fmt.Sprintf("JSON cannot hold a %v", t))
	}
}

func structSchema(t reflect.Type, enclosing []reflect.Type) Map {
	properties, required := Map{}, []string{}
	for i := range t.NumField() {
		field := t.Field(i)
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "-" || !field.IsExported() && !field.Anonymous {
			continue
		}
		schema := schemaOf(field.Type, enclosing)
		if inlined, ok := schema["properties"].(Map); ok && field.Anonymous && name == "" {
			maps.Copy(properties, inlined)
			names, _ := schema["required"].([]string)
			required = append(required, names...)
			continue
		}
		applyTags(schema, field)
		name = cmp.Or(name, field.Name)
		properties[name] = schema
		if field.Type.Kind() != reflect.Pointer && schema["default"] == nil && !strings.Contains(options, "omit") {
			required = append(required, name)
		}
	}
	schema := Map{"type": "object", "properties": properties}
	if len(required) > 0 {
		schema["required"] = slices.Compact(slices.Sorted(slices.Values(required)))
	}
	return schema
}

func applyTags(schema Map, field reflect.StructField) {
	textual := []string{"description", "pattern", "format"}
	for _, key := range append(textual, "default", "enum", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems") {
		text, ok := field.Tag.Lookup(key)
		switch {
		case !ok:
		case slices.Contains(textual, key), key == "default" && schema["type"] == "string":
			schema[key] = text
		case json.Valid([]byte(text)):
			schema[key] = json.RawMessage(text)
		default:
			panic(fmt.Sprintf("the %s tag of field %s is not JSON", key, field.Name))
		}
	}
}

// Package object reads and edits Kubernetes objects that are held as maps.
package object

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Map is a JSON object.
type Map = map[string]any

// Kind names a kind in one version.
type Kind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
}

// Secret is the kind of that name.
var Secret = Kind{"v1", "Secret"}

// Group is empty for the core group.
func (k Kind) Group() string { return k.APIVersion[:max(strings.Index(k.APIVersion, "/"), 0)] }

// Unversioned is the same for all versions of a kind.
func (k Kind) Unversioned() string { return k.Kind + "." + k.Group() }

// String is the form that flags take, and that .Capabilities.APIVersions has.
func (k Kind) String() string { return k.APIVersion + "/" + k.Kind }

// ID names an object. One that gives no namespace has its release's, at cluster scope too.
type ID struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (id ID) String() string { return id.Kind.Unversioned() + "/" + id.Namespace + "/" + id.Name }

// Object is one that a chart rendered.
type Object struct {
	ID   ID
	Body Map
}

// Decode reads JSON, and keeps every digit of its numbers.
func Decode(encoded []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// At follows keys, and gives nil where there is nothing.
func At(value any, keys ...string) any {
	for _, key := range keys {
		parent, _ := value.(Map)
		value = parent[key]
	}
	return value
}

// Text is [At] for a string.
func Text(value any, keys ...string) string {
	text, _ := At(value, keys...).(string)
	return text
}

// Fields is [At] for an object.
func Fields(value any, keys ...string) Map {
	fields, _ := At(value, keys...).(Map)
	return fields
}

// Items is [At] for a list.
func Items(value any, keys ...string) []any {
	items, _ := At(value, keys...).([]any)
	return items
}

// Annotation is empty if the object has none of that name.
func Annotation(body Map, name string) string { return Text(body, "metadata", "annotations", name) }

// Set makes the objects on the way.
func Set(body Map, value any, keys ...string) {
	for _, key := range keys[:len(keys)-1] {
		if Fields(body, key) == nil {
			body[key] = Map{}
		}
		body = Fields(body, key)
	}
	body[keys[len(keys)-1]] = value
}

// Leaf is a field that is neither an object nor a list.
type Leaf struct {
	// Path knows a list's item by its name if it has one, since others may add items.
	Path  string
	Value any
	Set   func(any)
}

// Leaves lists them in a fixed order.
func Leaves(body Map) (leaves []Leaf) {
	var visit func(path string, value any, set func(any))
	visit = func(path string, value any, set func(any)) {
		switch value := value.(type) {
		case Map:
			for _, key := range slices.Sorted(maps.Keys(value)) {
				visit(path+"/"+key, value[key], func(to any) { value[key] = to })
			}
		case []any:
			earlier := map[string]int{}
			for i, item := range value {
				name := Text(item, "name")
				visit(path+"/"+name+"#"+strconv.Itoa(earlier[name]), item, func(to any) { value[i] = to })
				earlier[name]++
			}
		default:
			leaves = append(leaves, Leaf{path, value, set})
		}
	}
	visit("", body, nil)
	return leaves
}

// ByPath gives the values of an object's leaves.
func ByPath(body Map) Map {
	values := Map{}
	for _, leaf := range Leaves(body) {
		values[leaf.Path] = leaf.Value
	}
	return values
}

// Layers gives a string, and then what it is the base64 of, as often as that goes. Any other value has none.
func Layers(value any) (layers []string) {
	for text, _ := value.(string); text != ""; {
		layers = append(layers, text)
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			break
		}
		text = string(decoded)
	}
	return layers
}

// Digest is of the values as JSON.
func Digest(values ...any) string {
	hash := sha256.New()
	// Only values that came from JSON or YAML are given.
	_ = json.NewEncoder(hash).Encode(values)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

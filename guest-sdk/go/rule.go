package windlass

import (
	"fmt"
	"strings"
)

// Rule is a CEL validation rule of a [CRD].
type Rule struct {
	// Field is a JSON pointer to what the rule calls self, such as "/spec" or "/spec/ports/*/name",
	// where * is every item of a list or value of a map. It is empty for the whole object.
	Field   string `json:"-"`
	Rule    string `json:"rule"`
	Message string `json:"message,omitempty"`
}

func (r Rule) addTo(schema Map) {
	parts := strings.Split(r.Field, "/")
	if parts[0] != "" {
		panic(fmt.Sprintf("the field %q of a rule must start with /", r.Field))
	}
	for _, part := range parts[1:] {
		properties, _ := schema["properties"].(Map)
		next := properties[strings.ReplaceAll(strings.ReplaceAll(part, "~1", "/"), "~0", "~")]
		if part == "*" {
			if next = schema["items"]; next == nil {
				next = schema["additionalProperties"]
			}
		}
		if schema, _ = next.(Map); schema == nil {
			panic(fmt.Sprintf("a rule names the field %s, which the CRD does not have", r.Field))
		}
	}
	rules, _ := schema["x-kubernetes-validations"].([]Rule)
	schema["x-kubernetes-validations"] = append(rules, r)
}

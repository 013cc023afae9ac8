// Package schema is as much of apimachinery's as Helm's engine needs to compile.
package schema

// None of these is ever made.
type (
	GroupVersionResource struct{ Group, Version, Resource string }
	GroupVersionKind     struct{ Group, Version, Kind string }
)

func FromAPIVersionAndKind(string, string) GroupVersionKind { return GroupVersionKind{} }

func (k GroupVersionKind) GroupVersion() GroupVersionKind { return k }

func (GroupVersionKind) String() string { return "" }

// Package v1 is as much of apimachinery's as Helm's engine needs to compile.
package v1

// None of these is ever made.
type (
	GetOptions      struct{}
	ListOptions     struct{}
	APIResourceList struct{ APIResources []APIResource }
	APIResource     struct {
		Name, Group, Version, Kind string
		Namespaced                 bool
	}
)

// Package version is as much of apimachinery's as Helm's --kube-version needs to compile.
package version

import "errors"

// Version is never made.
type Version interface {
	Major() uint
	Minor() uint
	String() string
}

// ParseGeneric always fails.
func ParseGeneric(string) (Version, error) { return nil, errors.ErrUnsupported }

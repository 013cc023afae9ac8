// Package v1 is as much as Helm's default capabilities need to compile.
package v1

// AddToScheme adds nothing.
func AddToScheme(any) {}

// Package v1beta1 is as much as Helm's default capabilities need to compile.
package v1beta1

// AddToScheme adds nothing.
func AddToScheme(any) {}

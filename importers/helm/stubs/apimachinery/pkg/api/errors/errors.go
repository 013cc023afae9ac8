// Package errors is as much of apimachinery's as Helm's engine needs to compile.
package errors

// IsNotFound is never called.
func IsNotFound(error) bool { return false }

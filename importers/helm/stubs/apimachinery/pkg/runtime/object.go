// Package runtime is as much of apimachinery's as Helm's releases need to compile.
package runtime

// Object is never made.
type Object any

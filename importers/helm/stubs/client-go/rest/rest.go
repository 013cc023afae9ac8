// Package rest is as much of client-go's as Helm's engine needs to compile.
package rest

// Config is never made.
type Config struct{}

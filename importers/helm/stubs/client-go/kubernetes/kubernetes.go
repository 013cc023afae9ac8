// Package kubernetes is imported by Helm only to learn the version of client-go.
package kubernetes

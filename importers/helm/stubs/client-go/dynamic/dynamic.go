// Package dynamic is as much of client-go's as Helm's engine needs to compile.
package dynamic

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// None of these is ever made.
type (
	Interface interface {
		Resource(schema.GroupVersionResource) NamespaceableResourceInterface
	}
	NamespaceableResourceInterface interface {
		ResourceInterface
		Namespace(string) ResourceInterface
	}
	ResourceInterface interface {
		Get(context.Context, string, metav1.GetOptions) (Unstructured, error)
		List(context.Context, metav1.ListOptions) (Unstructured, error)
	}
	Unstructured interface{ UnstructuredContent() map[string]any }
)

// NewForConfig always fails.
func NewForConfig(*rest.Config) (Interface, error) { return nil, errors.ErrUnsupported }

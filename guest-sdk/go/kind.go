package windlass

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"windlass.dev/windlass/internal/wire"
)

// Object is an object with spec S and status T.
type Object[S, T any] struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	ObjectMeta `json:"metadata"`
	Spec       S `json:"spec,omitzero"`
	Status     T `json:"status,omitzero"`
}

func (o Object[S, T]) spec() any { return &o.Spec }

// ObjectMeta is an object's metadata.
type ObjectMeta struct {
	Name              string            `json:"name,omitempty"`
	GenerateName      string            `json:"generateName,omitempty"`
	Namespace         string            `json:"namespace,omitempty"`
	UID               string            `json:"uid,omitempty"`
	ResourceVersion   string            `json:"resourceVersion,omitempty"`
	Generation        int64             `json:"generation,omitempty"`
	CreationTimestamp time.Time         `json:"creationTimestamp,omitzero"`
	DeletionTimestamp time.Time         `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitempty"`
	Annotations       map[string]string `json:"annotations,omitempty"`
	Finalizers        []string          `json:"finalizers,omitempty"`
	OwnerReferences   []Map             `json:"ownerReferences,omitempty"`
}

// Annotate sets an annotation, even if there are none yet.
func (m *ObjectMeta) Annotate(key, value string) {
	if m.Annotations == nil {
		m.Annotations = map[string]string{}
	}
	m.Annotations[key] = value
}

// Empty is a spec or a status with no fields.
type Empty struct{}

// header is what every object has.
type header = Object[Empty, Empty]

func headerOf(text string) (object header) {
	// What does not fit stays empty, and the host refuses an object that lacks its identity.
	_ = decode(text, &object)
	return object
}

// Kind is a kind whose objects are read as T: a k8s.io/api type, an [Object], a [Map] or your own struct.
type Kind[T any] struct{ access access }

// AnyKind is a [Kind] of any type.
type AnyKind interface{ declare() access }

// Kinds lists kinds of different types.
type Kinds []AnyKind

type identity struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	goType     reflect.Type
	crd        func() Map
	// oneVersion says that crd has this version alone, and is to be joined with the kind's others.
	oneVersion bool
}

func (i identity) group() string { return i.APIVersion[:max(strings.Index(i.APIVersion, "/"), 0)] }

func (i identity) is(other identity) bool {
	return i.APIVersion == other.APIVersion && i.Kind == other.Kind
}

func (i identity) sameObjects(other identity) bool {
	return i.group() == other.group() && i.Kind == other.Kind
}

// access is a kind's entry in the manifest.
type access struct {
	identity
	AnyNamespace bool     `json:"anyNamespace,omitempty"`
	Optional     bool     `json:"optional,omitempty"`
	Fields       []string `json:"fields,omitzero"`
	OmitEmpty    bool     `json:"omitEmpty,omitempty"`
	Adopt        string   `json:"adopt,omitempty"`
	Inherit      *inherit `json:"inherit,omitempty"`
	Verbs        []string `json:"verbs,omitempty"`
	Subresource  string   `json:"subresource,omitempty"`
}

type inherit struct {
	LabelSelector      *LabelSelector `json:"labelSelector,omitempty"`
	AnnotationSelector *LabelSelector `json:"annotationSelector,omitempty"`
}

// KindOf names a kind that is already in the cluster.
func KindOf[T any](apiVersion, kind string) Kind[T] {
	return Kind[T]{access{identity: identity{APIVersion: apiVersion, Kind: kind, goType: reflect.TypeFor[T]()}}}
}

func (k Kind[T]) declare() access { return k.access }

func (kinds Kinds) declare() (declared []access) {
	for _, kind := range kinds {
		declared = append(declared, kind.declare())
	}
	return declared
}

// AnyNamespace reaches past the parent's namespace. It needs a grant.
func (k Kind[T]) AnyNamespace() Kind[T] { k.access.AnyNamespace = true; return k }

// Optional makes a kind that the cluster lacks read as empty, and skips its children.
func (k Kind[T]) Optional() Kind[T] { k.access.Optional = true; return k }

// Fields gives the plugin only these JSON pointers, and each object's identity and labels.
func (k Kind[T]) Fields(pointers ...string) Kind[T] {
	k.access.Fields = append([]string{}, pointers...)
	return k
}

// OmitEmpty does not show a child that has none of the [Kind.Fields], so creating it costs no second call.
func (k Kind[T]) OmitEmpty() Kind[T] { k.access.OmitEmpty = true; return k }

// Adopt takes children by the label selector at this JSON pointer in the parent. It needs a grant.
func (k Kind[T]) Adopt(selectorPointer string) Kind[T] { k.access.Adopt = selectorPointer; return k }

// Inherit takes over the matching objects that an earlier operator made for the parent. It needs a grant.
func (k Kind[T]) Inherit(labels, annotations *LabelSelector) Kind[T] {
	k.access.Inherit = &inherit{labels, annotations}
	return k
}

// GetOnly reads only by name, so that a grant of get is enough.
func (k Kind[T]) GetOnly() Kind[T] { k.access.Verbs = []string{"get"}; return k }

// Verbs says how a kind in a controller's Writes is written.
func (k Kind[T]) Verbs(verbs ...Verb) Kind[T] {
	k.access.Verbs = nil
	for _, verb := range verbs {
		k.access.Verbs = append(k.access.Verbs, string(verb))
	}
	return k
}

// Subresource narrows a kind in a controller's Writes, such as to status, scale or binding.
func (k Kind[T]) Subresource(name string) Kind[T] { k.access.Subresource = name; return k }

// Children returns the parent's children of this kind, terminating ones included, by namespace and name.
func (k Kind[T]) Children(ctx *Context) ([]*T, error) {
	return parseAll[T](ctx.host.Children(k.access.APIVersion, k.access.Kind))
}

// Child returns the parent's child of this kind and name, or nil.
func (k Kind[T]) Child(ctx *Context, name string) (*T, error) {
	texts, problem := ctx.host.Children(k.access.APIVersion, k.access.Kind)
	return first[T](texts, problem, func(object header) bool { return object.Name == name })
}

// Get returns one object, or nil. The namespace is empty at cluster scope.
// The parent runs again when the object appears, changes or goes.
func (k Kind[T]) Get(ctx *Context, namespace, name string) (*T, error) {
	if name == "" {
		return nil, nil
	}
	texts, problem := ctx.host.Read(encode(Query{Namespace: namespace, Name: name}.lookup(k.access.identity)))
	return first[T](texts, problem, func(object header) bool { return object.Namespace == namespace })
}

// Read returns the objects that match, by namespace and name. The parent runs again when the answer would change.
func (k Kind[T]) Read(ctx *Context, query Query) ([]*T, error) {
	return parseAll[T](ctx.host.Read(encode(query.lookup(k.access.identity))))
}

func first[T any](texts []string, problem *wire.Problem, matches func(header) bool) (*T, error) {
	if problem != nil {
		return nil, Retry(problem.Reason, problem.Message)
	}
	for _, text := range texts {
		if matches(headerOf(text)) {
			return parse[T](text)
		}
	}
	return nil, nil
}

func parseAll[T any](texts []string, problem *wire.Problem) (objects []*T, err error) {
	if problem != nil {
		return nil, Retry(problem.Reason, problem.Message)
	}
	objects = make([]*T, len(texts))
	for i, text := range texts {
		if objects[i], err = parse[T](text); err != nil {
			return nil, err
		}
	}
	return objects, nil
}

func parse[T any](text string) (*T, error) {
	object := new(T)
	if decode(text, object) != nil {
		// The decoder's message may quote the value, which may be a Secret's.
		found := headerOf(text)
		return nil, Retry("UnreadableObject", fmt.Sprintf("%s %s does not fit %T", found.Kind, found.Name, *object))
	}
	return object, nil
}

// Query narrows a read. The zero Query covers the parent's namespace, and the granted ones for an
// [Kind.AnyNamespace] kind.
type Query struct {
	Namespace     string         `json:"namespace,omitempty"`
	Name          string         `json:"name,omitempty"`
	LabelSelector *LabelSelector `json:"labelSelector,omitempty"`
	// FieldSelector is such as "spec.nodeName=,status.phase!=Failed".
	FieldSelector string `json:"fieldSelector,omitempty"`
	// Unwatched keeps a change of the answer from running the parent again.
	Unwatched bool `json:"-"`
}

type lookup struct {
	identity
	Query
	Watch bool `json:"watch"`
}

func (q Query) lookup(kind identity) lookup { return lookup{kind, q, !q.Unwatched} }

// LabelSelector is Kubernetes' label selector.
type LabelSelector struct {
	MatchLabels      map[string]string `json:"matchLabels,omitempty"`
	MatchExpressions []Requirement     `json:"matchExpressions,omitempty"`
}

// Requirement tests one label. The operator is In, NotIn, Exists or DoesNotExist.
type Requirement struct {
	Key      string   `json:"key"`
	Operator string   `json:"operator"`
	Values   []string `json:"values,omitempty"`
}

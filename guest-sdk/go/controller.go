package windlass

import "time"

// Phase is why the plugin is called.
type Phase uint32

// The phases, in the contract's order.
const (
	// Active means that the parent is in use.
	Active Phase = iota
	// Deleting means that the parent is being deleted.
	Deleting
	// Detached means that the parent no longer matches the controller's selectors.
	Detached
	// Uninstalling means that the plugin is being uninstalled; the parent stays.
	Uninstalling
)

// StatusOwner says who writes the parent's status.
type StatusOwner string

const (
	// StatusManaged has the host add observedGeneration and conditions to what the controller returns.
	StatusManaged StatusOwner = "managed"
	// StatusGuest writes it exactly as the controller returns it.
	StatusGuest StatusOwner = "guest"
	// StatusNone leaves it to someone else; returning a status is an error.
	StatusNone StatusOwner = "none"
)

// Handler says what a parent should have. An error or a panic leaves children and status as they
// are, and is retried unless it wraps a [Problem] with another outcome.
type Handler[P any] func(ctx *Context, parent *P) (*Response, error)

// Controller reconciles parents of type P.
type Controller[P any] struct {
	// Name is a DNS label. It is stored on children, so keep it across versions.
	Name string
	// Parent is the kind to reconcile. If it came from [CustomResource] or [FromMarkers], the plugin installs its CRD.
	Parent Kind[P]
	// A parent matches all the selectors that are given.
	LabelSelector, AnnotationSelector *LabelSelector
	FieldSelector                     string
	// Children, Reads and Writes are the kinds that it may manage, look up and otherwise write.
	Children, Reads, Writes Kinds

	// Reconcile is called for an active parent.
	Reconcile Handler[P]
	// Finalize holds a finalizer, and is called for a deleted or detached parent until it is done.
	Finalize Handler[P]
	// On handles single phases, in place of the default or of Finalize.
	On map[Phase]Handler[P]
	// Finalizer holds one even without Finalize, so that children go in reverse wave order before the parent.
	Finalizer bool

	// Status defaults to managed for a kind that the plugin defines, and otherwise to none.
	Status StatusOwner
	// Resync is the longest time between passes over a parent. The default is ten hours.
	Resync time.Duration
	// Concurrency is the number of parents in progress at once, 1 to 64. The default is 16.
	Concurrency int
}

// AnyController is a [Controller] of any parent type.
type AnyController interface {
	declare() declaration
	run(*Context) (*Response, error)
}

// Controllers lists controllers of different parent types.
type Controllers []AnyController

// declaration is a controller's entry in the manifest.
type declaration struct {
	Name          string            `json:"name"`
	Parent        parentDeclaration `json:"parent"`
	Children      []access          `json:"children,omitempty"`
	Reads         []access          `json:"reads,omitempty"`
	Writes        []access          `json:"writes,omitempty"`
	Finalizer     bool              `json:"finalizer"`
	Status        StatusOwner       `json:"status,omitempty"`
	ResyncSeconds int64             `json:"resyncSeconds,omitempty"`
	Concurrency   int               `json:"concurrency,omitempty"`
}

type parentDeclaration struct {
	identity
	LabelSelector      *LabelSelector `json:"labelSelector,omitempty"`
	AnnotationSelector *LabelSelector `json:"annotationSelector,omitempty"`
	FieldSelector      string         `json:"fieldSelector,omitempty"`
}

func (c Controller[P]) declare() declaration {
	return declaration{
		Name:          c.Name,
		Parent:        parentDeclaration{c.Parent.access.identity, c.LabelSelector, c.AnnotationSelector, c.FieldSelector},
		Children:      c.Children.declare(),
		Reads:         c.Reads.declare(),
		Writes:        c.Writes.declare(),
		Finalizer:     c.Finalizer || c.Finalize != nil,
		Status:        c.Status,
		ResyncSeconds: int64((c.Resync + time.Second - 1) / time.Second),
		Concurrency:   c.Concurrency,
	}
}

func (c Controller[P]) run(ctx *Context) (*Response, error) {
	handler := c.On[ctx.Phase]
	if handler == nil {
		handler = map[Phase]Handler[P]{Active: c.Reconcile, Deleting: c.Finalize, Detached: c.Finalize}[ctx.Phase]
	}
	switch {
	case handler != nil:
		parent := new(P)
		if err := decode(ctx.request.Parent, parent); err != nil {
			return nil, Stalled("InvalidParent", err.Error())
		}
		return handler(ctx, parent)
	case ctx.Phase == Active:
		return nil, Stalled("NoReconcile", "the controller has no Reconcile function")
	case ctx.Phase == Detached, ctx.Phase == Deleting && c.Finalizer:
		return Children(), nil
	default:
		return LeaveChildren(), nil
	}
}

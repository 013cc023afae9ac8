package windlass

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"windlass.dev/windlass/internal/wire"
)

// Response is what a pass asks for. All of it is carried out whatever the outcome.
// Start one with [Children] or [LeaveChildren]; a nil Response asks for nothing.
type Response struct {
	problem      *Problem
	children     []any
	status       any
	writes       []Write
	events       []Event
	requeueAfter time.Duration
}

// Children says that the parent should have exactly these children, and those added later. Any
// other child is deleted. Each is a [Child], or anything that marshals to a Kubernetes object.
func Children(children ...any) *Response { return &Response{children: append([]any{}, children...)} }

// LeaveChildren leaves the children as they are.
func LeaveChildren() *Response { return &Response{} }

// Child adds one. It panics after [LeaveChildren], since the list would then be the whole of them.
func (r *Response) Child(child any) *Response {
	if r.children == nil {
		panic("a child was added to LeaveChildren(); use Children()")
	}
	r.children = append(r.children, child)
	return r
}

// Status replaces the plugin's fields of the parent's status. Without it they stay as they are.
func (r *Response) Status(status any) *Response { r.status = status; return r }

// Write adds a write to something that is not a child.
func (r *Response) Write(write Write) *Response { r.writes = append(r.writes, write); return r }

// Event adds an Event on the parent. One that the previous pass also returned is not sent again.
func (r *Response) Event(event Event) *Response { r.events = append(r.events, event); return r }

// Outcome says that the pass is not done, with a problem from [Waiting], [Retry] or [Stalled].
func (r *Response) Outcome(problem *Problem) *Response { r.problem = problem; return r }

// RequeueAfter runs the parent again after this long, at most about 49 days. The shortest delay wins.
func (r *Response) RequeueAfter(delay time.Duration) *Response {
	r.requeueAfter = shortest(r.requeueAfter, delay)
	return r
}

// shortest takes a current delay of zero for none.
func shortest(current, delay time.Duration) time.Duration {
	delay = max(delay, time.Millisecond)
	return min(cmp.Or(current, delay), delay)
}

// Outcome is how a pass ended.
type Outcome string

// The outcomes.
const (
	OutcomeDone    Outcome = "done"
	OutcomeWaiting Outcome = "waiting"
	OutcomeRetry   Outcome = "retry"
	OutcomeStalled Outcome = "stalled"
)

// Problem is why a pass is not done. Returned as an error, it leaves children and status as they are.
// The message shows in the parent's status, so keep secrets out of it.
type Problem struct {
	Outcome         Outcome
	Reason, Message string
	requeueAfter    time.Duration
}

// Waiting means not ready yet; the parent runs again on a change. The reason is one CamelCase word.
func Waiting(reason, message string) *Problem { return &Problem{OutcomeWaiting, reason, message, 0} }

// Retry means a passing failure; the parent runs again with back-off.
func Retry(reason, message string) *Problem { return &Problem{OutcomeRetry, reason, message, 0} }

// Stalled means that only a person can fix it; the parent runs again on a change.
func Stalled(reason, message string) *Problem { return &Problem{OutcomeStalled, reason, message, 0} }

// RequeueAfter also runs the parent again after this long. For a retry it replaces the back-off.
func (p *Problem) RequeueAfter(delay time.Duration) *Problem {
	delayed := *p
	delayed.requeueAfter = shortest(p.requeueAfter, delay)
	return &delayed
}

func (p *Problem) Error() string { return p.Reason + ": " + p.Message }

func problemOf(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok && problem != nil {
		return problem
	}
	return Retry("ReconcileFailed", fmt.Sprint(err))
}

func (p *Problem) lower() *wire.Problem { return &wire.Problem{Reason: p.Reason, Message: p.Message} }

// Update is how the host treats a child that exists.
type Update string

const (
	// UpdateApply is server-side apply, and the default.
	UpdateApply Update = "apply"
	// UpdateRecreate deletes the child and creates it again when the desired object changes.
	UpdateRecreate Update = "recreate"
	// UpdateCreateOnly creates it if absent and never changes it.
	UpdateCreateOnly Update = "create-only"
	// UpdateMerge merge-patches it and leaves its other fields alone. It never creates.
	UpdateMerge Update = "merge"
	// UpdateKeep leaves it as it is. It never creates.
	UpdateKeep Update = "keep"
)

// Child is a desired child, with how it is to be managed.
type Child struct {
	// Object may leave out its namespace, and its TypeMeta if its type is that of a declared child kind.
	Object any
	Update Update
	// Wave has it written once every child of a lower wave is healthy, and deleted before them.
	Wave int32
	// Retain keeps it from ever being deleted. A later parent of the same name takes it back.
	Retain bool
	// Yielded lists JSON pointers that are set at creation and then left to others, such as an autoscaler.
	Yielded []string

	// RunOnce runs a named Job or Pod once for each content. After it is cleaned up, [Kind.Children]
	// returns a stand-in that has its status and no spec.
	RunOnce bool
	// DuringTeardown lets it be created while the parent is being deleted, which then waits until it is healthy.
	DuringTeardown bool
	// KeepNulls stores the nulls in a custom resource.
	KeepNulls bool
	// Guards lists the children, as "KIND/NAME" or "KIND", that depend on this generated Secret.
	// They are created after it, and it is not made anew while one of them exists.
	Guards []string
	// Rolling puts it in a group whose children change a few at a time, in list order.
	Rolling Rolling
}

// Rolling is a group of children that change a few at a time.
type Rolling struct {
	Group string `json:"group"`
	// MaxUnavailable is how many change at once. The default is 1.
	MaxUnavailable int `json:"maxUnavailable"`
}

type childOptions struct {
	RunOnce        bool     `json:"runOnce,omitempty"`
	DuringTeardown bool     `json:"duringTeardown,omitempty"`
	KeepNulls      bool     `json:"keepNulls,omitempty"`
	Guards         []string `json:"guards,omitempty"`
	Rolling        Rolling  `json:"rolling,omitzero"`
}

// options is empty when none is set.
func (c Child) options() string {
	if c.Rolling != (Rolling{}) {
		c.Rolling.MaxUnavailable = cmp.Or(c.Rolling.MaxUnavailable, 1)
	} else if !c.RunOnce && !c.DuringTeardown && !c.KeepNulls && len(c.Guards) == 0 {
		return ""
	}
	return encode(childOptions{c.RunOnce, c.DuringTeardown, c.KeepNulls, c.Guards, c.Rolling})
}

// Keep is an observed child that stays as it is.
func Keep(observed any) Child {
	to := ReferenceTo(observed)
	identity := header{APIVersion: to.APIVersion, Kind: to.Kind, ObjectMeta: ObjectMeta{Name: to.Name, Namespace: to.Namespace}}
	return Child{Object: identity, Update: UpdateKeep}
}

// Verb is what a [Write] does.
type Verb string

const (
	// VerbApply takes the fields that this controller wants on the target. It never creates.
	VerbApply Verb = "apply"
	// VerbMerge takes a JSON merge patch.
	VerbMerge Verb = "merge"
	// VerbCreate takes the object, or the subresource's body, such as a Binding.
	VerbCreate Verb = "create"
	// VerbDelete takes DeleteOptions, or no body.
	VerbDelete Verb = "delete"
)

// Write is a write that the controller declared in its Writes.
type Write struct {
	Verb Verb
	// Target is nil for the parent.
	Target      *Reference
	Subresource string
	Body        any
}

// Reference names the target of a [Write]. Only the creation of an object needs no UID.
type Reference struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
}

// ReferenceTo names this object, and never a later one of the same name. The result is never nil.
func ReferenceTo(object any) *Reference {
	found := headerOf(encode(object))
	return &Reference{found.APIVersion, found.Kind, found.Namespace, found.Name, found.UID}
}

// Event is a Kubernetes Event on the parent. A failed write drops the pass's events, except warnings.
type Event struct {
	Warning         bool
	Reason, Message string
}

// The cases of the contract's enums, in order.
var (
	outcomes = []Outcome{OutcomeDone, OutcomeWaiting, OutcomeRetry, OutcomeStalled}
	updates  = []Update{UpdateApply, UpdateRecreate, UpdateCreateOnly, UpdateMerge, UpdateKeep}
	verbs    = []Verb{VerbApply, VerbMerge, VerbCreate, VerbDelete}
)

func ordinal[T ~string](cases []T, value T) uint32 {
	index := slices.Index(cases, value)
	if index < 0 {
		panic(fmt.Sprintf("%q is not one of %q", value, cases))
	}
	return uint32(index)
}

func (r *Response) lower(childKinds []access) (lowered wire.Response) {
	if r == nil {
		return lowered
	}
	delay := r.requeueAfter
	if r.problem != nil {
		lowered.Outcome, lowered.Problem = ordinal(outcomes[1:], r.problem.Outcome)+1, *r.problem.lower()
		if r.problem.requeueAfter > 0 {
			delay = shortest(delay, r.problem.requeueAfter)
		}
	}
	lowered.RequeueAfterMs = uint32(min(delay.Milliseconds(), math.MaxUint32))
	if r.children != nil {
		lowered.Children = make([]wire.Child, len(r.children))
	}
	for i, item := range r.children {
		child := Child{Object: item}
		switch item := item.(type) {
		case Child:
			child = item
		case *Child:
			child = *item
		}
		lowered.Children[i] = wire.Child{
			Object: encode(withTypeMeta(child.Object, childKinds)), Update: ordinal(updates, cmp.Or(child.Update, UpdateApply)),
			Wave: child.Wave, Retain: child.Retain, Yielded: child.Yielded, Options: child.options(),
		}
	}
	if status := encode(r.status); status != "null" {
		lowered.Status = status
	}
	for _, write := range r.writes {
		item := wire.Write{Verb: ordinal(verbs, write.Verb), Subresource: write.Subresource, Body: "{}"}
		if write.Target != nil {
			item.Target = encode(write.Target)
		}
		if write.Body != nil || write.Verb != VerbDelete {
			item.Body = encode(write.Body)
		}
		lowered.Writes = append(lowered.Writes, item)
	}
	for _, event := range r.events {
		problem := wire.Problem{Reason: event.Reason, Message: event.Message}
		lowered.Events = append(lowered.Events, wire.Event{Warning: event.Warning, Problem: problem})
	}
	return lowered
}

// withTypeMeta fills in what k8s.io/api types leave empty, if exactly one declared kind has the object's type.
func withTypeMeta(object any, kinds []access) any {
	value := reflect.Indirect(reflect.ValueOf(object))
	if value.Kind() != reflect.Struct {
		return object
	}
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(kind access) bool { return kind.goType != value.Type() })
	if len(kinds) == 0 || slices.ContainsFunc(kinds, func(kind access) bool { return !kind.is(kinds[0].identity) }) {
		return object
	}
	filled := reflect.New(value.Type())
	filled.Elem().Set(value)
	for name, text := range map[string]string{"APIVersion": kinds[0].APIVersion, "Kind": kinds[0].Kind} {
		if field := filled.Elem().FieldByName(name); field.Kind() == reflect.String && field.IsZero() {
			field.SetString(text)
		}
	}
	return filled.Interface()
}

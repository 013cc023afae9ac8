package windlass

import (
	"encoding/json"
	"time"

	"windlass.dev/windlass/internal/wire"
)

// Webhook validates and defaults the objects of one kind. Both functions may read the cluster, but have no
// children, HTTP or discovery. An error or a panic is a failure of the call, not a verdict on the object.
type Webhook[T any] struct {
	// Kind need not be one that the plugin defines. Writes in its other versions are converted to it first.
	Kind Kind[T]
	// Default changes the admission's Object. Fields that T lacks are kept.
	Default func(ctx *Context, admission *Admission[T]) error
	// Validate is called for creates and updates, after Default.
	Validate func(ctx *Context, admission *Admission[T]) (Findings, error)
	// OnDelete has Validate called for deletes too.
	OnDelete bool
	// Reads are the kinds that it may look up, besides those of the controllers that have this kind as their parent.
	Reads Kinds
}

// AnyWebhook is a [Webhook] for any type.
type AnyWebhook interface {
	declare() webhookDeclaration
	run(ctx *Context, export wire.Webhook, request string) (answer any, err error)
}

// Webhooks lists webhooks for different types.
type Webhooks []AnyWebhook

// Operation is what a write does.
type Operation string

// The operations.
const (
	OperationCreate Operation = "CREATE"
	OperationUpdate Operation = "UPDATE"
	OperationDelete Operation = "DELETE"
)

// Admission is a write that waits to be let in.
type Admission[T any] struct {
	Operation Operation `json:"operation"`
	// Object is the stored one, for a delete.
	Object *T `json:"object"`
	// OldObject is nil for a create.
	OldObject *T   `json:"oldObject"`
	User      User `json:"user"`
	DryRun    bool `json:"dryRun"`
}

// User is who makes a write.
type User struct {
	Username string              `json:"username"`
	UID      string              `json:"uid"`
	Groups   []string            `json:"groups"`
	Extra    map[string][]string `json:"extra"`
}

// Findings are a verdict on a write. With no Errors it is allowed.
type Findings struct {
	Errors   []FieldError `json:"errors,omitempty"`
	Warnings []string     `json:"warnings,omitempty"`
}

// FieldError is a reason to refuse a write.
type FieldError struct {
	// Field is such as "spec.ports[0].name", or empty for the whole object.
	Field   string `json:"field"`
	Message string `json:"message"`
}

// Refuse adds an error.
func (f *Findings) Refuse(field, message string) {
	f.Errors = append(f.Errors, FieldError{field, message})
}

// Warn adds a warning, which the writer is shown.
func (f *Findings) Warn(message string) { f.Warnings = append(f.Warnings, message) }

// webhookDeclaration is a webhook's entry in the manifest.
type webhookDeclaration struct {
	identity
	Validate bool     `json:"validate"`
	Default  bool     `json:"default"`
	OnDelete bool     `json:"onDelete,omitempty"`
	Reads    []access `json:"reads,omitempty"`
}

func (w Webhook[T]) declare() webhookDeclaration {
	return webhookDeclaration{w.Kind.access.identity, w.Validate != nil, w.Default != nil, w.OnDelete, w.Reads.declare()}
}

func (w Webhook[T]) run(ctx *Context, export wire.Webhook, request string) (any, error) {
	var admission Admission[T]
	if err := decode(request, &admission); err != nil {
		return nil, Stalled("InvalidObject", err.Error())
	}
	if export == wire.Validate {
		return w.Validate(ctx, &admission)
	}
	unchanged := membersOf(admission.Object)
	err := w.Default(ctx, &admission)
	return Map{"object": membersOf(admission.Object), "unchanged": unchanged}, err
}

// members is a JSON object whose values are left as text.
type members = map[string]json.RawMessage

// membersOf writes the spec of an [Object] even if it is zero. Without it the host would take a default
// for a whole new spec, and a converted object would lack its required fields.
func membersOf(object any) (written members) {
	if err := decode(encode(object), &written); err != nil {
		panic(err)
	}
	if object, ok := object.(interface{ spec() any }); ok && written["spec"] == nil {
		written["spec"] = json.RawMessage(encode(object.spec()))
	}
	return written
}

func (p Plugin) webhook(export wire.Webhook, kind identity) (AnyWebhook, error) {
	for _, webhook := range p.Webhooks {
		declared := webhook.declare()
		if declared.is(kind) && (export == wire.Validate && declared.Validate || export == wire.Default && declared.Default) {
			return webhook, nil
		}
	}
	return nil, Stalled("NoWebhook", "the plugin has no "+string(export)+" for "+kind.APIVersion+" "+kind.Kind)
}

// webhookRequest is the part of a request that is the same whatever the kind's type.
type webhookRequest struct {
	identity
	Config  json.RawMessage `json:"config"`
	NowMs   int64           `json:"nowMs"`
	From    string          `json:"from"`
	To      string          `json:"to"`
	Objects []members       `json:"objects"`
}

func (g guest) Webhook(export wire.Webhook, text string, host wire.Host) (answer string, _ *wire.Problem) {
	request := webhookRequest{Config: json.RawMessage("{}")}
	if err := decode(text, &request); err != nil {
		return "", &wire.Problem{Reason: "InvalidRequest", Message: err.Error()}
	}
	config := string(request.Config)
	err := g.withPlugin(config, func(plugin Plugin) error {
		if export == wire.Convert {
			converted, err := plugin.convert(request)
			answer = encode(converted)
			return err
		}
		webhook, err := plugin.webhook(export, request.identity)
		if err != nil {
			return err
		}
		ctx := &Context{Now: time.UnixMilli(request.NowMs).UTC(), host: host, request: wire.Request{Config: config}}
		result, err := webhook.run(ctx, export, text)
		answer = encode(result)
		return err
	})
	if err != nil {
		return "", problemOf(err).lower()
	}
	return answer, nil
}

package windlass

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"windlass.dev/windlass/internal/wire"
)

// Fake stands in for the host in native unit tests. The zero Fake is an empty cluster, an empty
// config, the active phase and the start of 1970.
type Fake struct {
	// Children are the parent's observed children, and Objects are what reads can find.
	Children, Objects []any
	Rejected          []RejectedWrite
	Config            any
	Phase             Phase
	Now               time.Time
	// HTTP answers [Context.Fetch].
	HTTP func(HTTPRequest) (*HTTPResponse, error)
	// Version and Kinds answer discovery. The default is version 1.34 with no kinds.
	Version Version
	Kinds   []ServedKind
	// Packed holds files by path, in place of the project's packed folder.
	Packed map[string]string
	// User and DryRun describe the write that [Fake.Validate] and [Fake.Default] are given.
	User   User
	DryRun bool
}

// Output is the response that the host would get. Objects and bodies in it are of type [Map].
type Output struct {
	Outcome         Outcome
	Reason, Message string
	// Children is nil if they are left as they are, and likewise Status.
	Children     []Child
	Status       Map
	Writes       []Write
	Events       []Event
	RequeueAfter time.Duration
}

// Child returns the desired child of this kind and name, or nil.
func (o Output) Child(kind, name string) Map {
	for _, child := range o.Children {
		if to := ReferenceTo(child.Object); to.Kind == kind && to.Name == name {
			return child.Object.(Map)
		}
	}
	return nil
}

// Manifest returns what the plugin describes for this config.
func (f Fake) Manifest(plugin Source) (Map, error) {
	defer usePacked(f.Packed)()
	manifest, problem := guest{plugin}.Describe(f.config())
	if problem != nil {
		return nil, Stalled(problem.Reason, problem.Message)
	}
	return mapOf(manifest), nil
}

// Run makes one pass of a controller over a parent. As in the host, an undeclared kind cannot be read.
func (f Fake) Run(plugin Source, controller string, parent any) Output {
	defer usePacked(f.Packed)()
	request := wire.Request{Controller: controller, Phase: uint32(f.Phase), Parent: encode(parent), Config: f.config()}
	if !f.Now.IsZero() {
		request.NowMs = f.Now.UnixMilli()
	}
	host := fakeHost{Fake: f, namespace: headerOf(request.Parent).Namespace}
	// Reconcile reports the same errors.
	_ = guest{plugin}.withPlugin(request.Config, func(plugin Plugin) error {
		found, err := plugin.controller(controller)
		if err == nil {
			host.declared = found.declare()
		}
		return err
	})
	return outputOf(guest{plugin}.Reconcile(request, host))
}

func (f Fake) config() string {
	if f.Config == nil {
		return "{}"
	}
	return encode(f.Config)
}

// mapOf gives nil for anything but an object.
func mapOf(text string) (object Map) {
	_ = decode(text, &object)
	return object
}

func outputOf(response wire.Response) Output {
	output := Output{
		Outcome: outcomes[response.Outcome], Reason: response.Problem.Reason, Message: response.Problem.Message,
		Status: mapOf(response.Status), RequeueAfter: time.Duration(response.RequeueAfterMs) * time.Millisecond,
	}
	if response.Children != nil {
		output.Children = []Child{}
	}
	for _, child := range response.Children {
		var options childOptions
		_ = decode(child.Options, &options)
		output.Children = append(output.Children, Child{
			mapOf(child.Object), updates[child.Update], child.Wave, child.Retain, child.Yielded,
			options.RunOnce, options.DuringTeardown, options.KeepNulls, options.Guards, options.Rolling,
		})
	}
	for _, write := range response.Writes {
		// The parent's target is empty, and stays nil.
		var target *Reference
		_ = decode(write.Target, &target)
		output.Writes = append(output.Writes, Write{verbs[write.Verb], target, write.Subresource, mapOf(write.Body)})
	}
	for _, event := range response.Events {
		output.Events = append(output.Events, Event{event.Warning, event.Reason, event.Message})
	}
	return output
}

type fakeHost struct {
	Fake      Fake
	declared  declaration
	namespace string
	inWebhook bool
}

func (h fakeHost) Children(apiVersion, kind string) ([]string, *wire.Problem) {
	return h.find(h.Fake.Children, h.declared.Children, lookup{identity: identity{APIVersion: apiVersion, Kind: kind}})
}

func (h fakeHost) Read(text string) ([]string, *wire.Problem) {
	var query lookup
	if err := decode(text, &query); err != nil {
		panic(err)
	}
	return h.find(h.Fake.Objects, h.declared.Reads, query)
}

func (h fakeHost) find(objects []any, kinds []access, query lookup) (found []string, _ *wire.Problem) {
	at := slices.IndexFunc(kinds, func(k access) bool { return k.APIVersion == query.APIVersion && k.Kind == query.Kind })
	if at < 0 {
		return nil, &wire.Problem{Reason: "NotGranted", Message: "the controller does not declare " + query.Kind}
	}
	if !kinds[at].AnyNamespace {
		query.Namespace = cmp.Or(query.Namespace, h.namespace)
	}
	terms := slices.DeleteFunc(strings.Split(query.FieldSelector, ","), func(term string) bool { return strings.TrimSpace(term) == "" })
	if slices.ContainsFunc(terms, func(term string) bool { return !strings.Contains(term, "=") }) {
		return nil, &wire.Problem{Reason: "InvalidQuery", Message: "each term of a fieldSelector is PATH=VALUE or PATH!=VALUE"}
	}
	for _, object := range objects {
		text := encode(withTypeMeta(object, kinds))
		o := headerOf(text)
		if o.APIVersion == query.APIVersion && o.Kind == query.Kind && o.Name == cmp.Or(query.Name, o.Name) &&
			(o.Namespace == "" || o.Namespace == cmp.Or(query.Namespace, o.Namespace)) &&
			query.LabelSelector.matches(o.Labels) && fieldsMatch(terms, mapOf(text)) {
			found = append(found, text)
		}
	}
	slices.SortStableFunc(found, func(a, b string) int {
		return cmp.Or(cmp.Compare(headerOf(a).Namespace, headerOf(b).Namespace), cmp.Compare(headerOf(a).Name, headerOf(b).Name))
	})
	return kinds[at].shown(found), nil
}

func (h fakeHost) RejectedWrites() (texts []string) {
	for _, write := range h.Fake.Rejected {
		texts = append(texts, encode(write))
	}
	return texts
}

func (h fakeHost) Fetch(lowered wire.HTTPRequest) (answer wire.HTTPResponse, _ error) {
	if h.Fake.HTTP == nil {
		return answer, errors.New("HTTP-request-denied")
	}
	request := HTTPRequest{lowered.Method, lowered.Scheme + "://" + lowered.Authority + lowered.Path, map[string]string{}, []byte(lowered.Body)}
	for _, header := range lowered.Headers {
		request.Headers[header[0]] = header[1]
	}
	response, err := h.Fake.HTTP(request)
	if err != nil {
		return answer, err
	}
	for name, value := range response.Headers {
		answer.Headers = append(answer.Headers, [2]string{name, value})
	}
	answer.Status, answer.Body = response.Status, response.Body
	return answer, nil
}

func (s *LabelSelector) matches(labels map[string]string) bool {
	if s == nil {
		return true
	}
	requirements := slices.Clone(s.MatchExpressions)
	for key, value := range s.MatchLabels {
		requirements = append(requirements, Requirement{key, "In", []string{value}})
	}
	return !slices.ContainsFunc(requirements, func(r Requirement) bool {
		value, exists := labels[r.Key]
		in := exists && slices.Contains(r.Values, value)
		return !map[string]bool{"In": in, "NotIn": !in, "Exists": exists, "DoesNotExist": !exists}[r.Operator]
	})
}

func fieldsMatch(terms []string, object Map) bool {
	for _, term := range terms {
		path, wanted, _ := strings.Cut(term, "=")
		path, negated := strings.CutSuffix(path, "!")
		var value any = object
		for key := range strings.SplitSeq(strings.TrimSpace(path), ".") {
			parent, _ := value.(Map)
			value = parent[key]
		}
		text, isText := value.(string)
		if !isText && value != nil {
			text = encode(value)
		}
		if (text == strings.TrimPrefix(wanted, "=")) == negated {
			return false
		}
	}
	return true
}

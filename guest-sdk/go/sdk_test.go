package windlass

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"
)

type pod = Object[Map, Empty]

var pods = KindOf[pod]("v1", "Pod")

func run(fake Fake, controller Controller[Map]) Output {
	controller.Name = "test"
	parent := Map{"metadata": Map{"name": "a", "namespace": "here"}}
	return fake.Run(Plugin{Controllers: Controllers{controller}}, "test", parent)
}

func returning(response *Response, err error) Handler[Map] {
	return func(*Context, *Map) (*Response, error) { return response, err }
}

// expect compares as JSON, where a nil list differs from an empty one.
func expect(t *testing.T, got any, want string) {
	t.Helper()
	var left, right any
	if err := errors.Join(decode(encode(got), &left), decode(want, &right)); err != nil || !reflect.DeepEqual(left, right) {
		t.Errorf("got %s, want %s (%v)", encode(got), want, err)
	}
}

func TestUnhandledPhasesGetTheContractsDefaults(t *testing.T) {
	for _, c := range []struct {
		phase     Phase
		finalizer bool
		children  string
	}{{Deleting, false, "null"}, {Deleting, true, "[]"}, {Detached, false, "[]"}, {Uninstalling, true, "null"}} {
		output := run(Fake{Phase: c.phase}, Controller[Map]{Finalizer: c.finalizer, Reconcile: returning(nil, errors.New("called"))})
		expect(t, []any{output.Outcome, output.Children}, `["done", `+c.children+`]`)
	}
}

func TestAPhaseHandlerWinsOverFinalizeWhichNeverRunsOnUninstall(t *testing.T) {
	says := func(by string) Handler[Map] { return returning(LeaveChildren().Status(Map{"by": by}), nil) }
	controller := Controller[Map]{Reconcile: says("reconcile"), Finalize: says("finalize"), On: map[Phase]Handler[Map]{Detached: says("on")}}
	for phase, want := range map[Phase]string{Deleting: `{"by": "finalize"}`, Detached: `{"by": "on"}`, Uninstalling: "null"} {
		expect(t, run(Fake{Phase: phase}, controller).Status, want)
	}
}

func TestASlipIsARetryThatLeavesTheChildren(t *testing.T) {
	for _, handler := range []Handler[Map]{
		returning(Children(), errors.New("with a response")),
		returning(Children(), (*Problem)(nil)),
		returning(Children(Map{"unwritable": func() {}}), nil),
		returning(Children(Child{Object: Map{}, Update: "aply"}), nil),
		func(*Context, *Map) (*Response, error) { return LeaveChildren().Child(Map{}), nil },
	} {
		output := run(Fake{}, Controller[Map]{Reconcile: handler})
		expect(t, []any{output.Outcome, output.Reason, output.Children}, `["retry", "ReconcileFailed", null]`)
	}
}

func TestTheShortestDelayWins(t *testing.T) {
	response := Children().RequeueAfter(time.Hour).Outcome(Waiting("Soon", "").RequeueAfter(time.Second))
	expect(t, run(Fake{}, Controller[Map]{Reconcile: returning(response, nil)}).RequeueAfter.String(), `"1s"`)
}

func TestADeclaredTypeNeedsNoTypeMeta(t *testing.T) {
	child := &pod{ObjectMeta: ObjectMeta{Name: "a"}, Spec: Map{"big": json.Number("9007199254740993")}}
	output := run(Fake{}, Controller[Map]{Children: Kinds{pods}, Reconcile: returning(Children(child), nil)})
	expect(t, output.Child("Pod", "a"), `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"big": 9007199254740993}}`)
	expect(t, child.Kind, `""`)
}

func TestTheFakeAnswersQueriesOnDeclaredKinds(t *testing.T) {
	fake := Fake{Objects: []any{
		pod{ObjectMeta: ObjectMeta{Name: "b", Namespace: "here"}, Spec: Map{"nodeName": "n"}},
		pod{ObjectMeta: ObjectMeta{Name: "a", Namespace: "here", Labels: map[string]string{"tier": "web"}}},
		pod{ObjectMeta: ObjectMeta{Name: "c", Namespace: "there"}},
	}}
	names := func(query Query, reads ...AnyKind) (names string) {
		return run(fake, Controller[Map]{Reads: reads, Reconcile: func(ctx *Context, _ *Map) (*Response, error) {
			found, err := pods.Read(ctx, query)
			for _, object := range found {
				names += object.Name
			}
			return nil, err
		}}).Reason + names
	}
	expect(t, []string{
		names(Query{}, pods),
		names(Query{}, pods.AnyNamespace()),
		names(Query{LabelSelector: &LabelSelector{MatchLabels: map[string]string{"tier": "web"}}}, pods),
		names(Query{LabelSelector: &LabelSelector{MatchExpressions: []Requirement{{"tier", "NotIn", []string{"web"}}}}}, pods),
		names(Query{FieldSelector: "spec.nodeName="}, pods),
		names(Query{FieldSelector: "spec.nodeName!=,metadata.name==b"}, pods),
		names(Query{}),
	}, `["ab", "abc", "a", "b", "a", "b", "NotGranted"]`)
}

func TestTheFakeAnswersHTTP(t *testing.T) {
	controller := Controller[Map]{Reconcile: func(ctx *Context, _ *Map) (*Response, error) {
		response, err := ctx.Fetch(HTTPRequest{URL: "https://user:secret@a.example/b?token=secret"})
		if err != nil {
			return nil, err
		}
		return LeaveChildren().Status(Map{"body": string(response.Body)}), nil
	}}
	echo := func(request HTTPRequest) (*HTTPResponse, error) { return &HTTPResponse{Body: []byte(request.URL)}, nil }
	expect(t, run(Fake{HTTP: echo}, controller).Status, `{"body": "https://a.example/b?token=secret"}`)
	expect(t, run(Fake{}, controller).Message, `"GET https://a.example: HTTP-request-denied"`)
}

func TestTheManifestHasEveryOption(t *testing.T) {
	manifest, _ := Fake{}.Manifest(Plugin{Controllers: Controllers{Controller[pod]{
		Name: "test", Parent: pods, AnnotationSelector: &LabelSelector{}, FieldSelector: "spec.nodeName=",
		Children: Kinds{pods.AnyNamespace().Optional().Fields().OmitEmpty().Adopt("/spec/selector").Inherit(nil, &LabelSelector{})},
		Reads:    Kinds{pods.GetOnly()},
		Writes:   Kinds{pods.Verbs(VerbCreate).Subresource("binding")},
		Status:   StatusGuest, Resync: time.Minute, Concurrency: 1,
	}}})
	expect(t, manifest["controllers"], `[{
		"name": "test", "finalizer": false, "status": "guest", "resyncSeconds": 60, "concurrency": 1,
		"parent": {"apiVersion": "v1", "kind": "Pod", "annotationSelector": {}, "fieldSelector": "spec.nodeName="},
		"children": [{"apiVersion": "v1", "kind": "Pod", "anyNamespace": true, "optional": true, "fields": [], "omitEmpty": true, "adopt": "/spec/selector", "inherit": {"annotationSelector": {}}}],
		"reads": [{"apiVersion": "v1", "kind": "Pod", "verbs": ["get"]}],
		"writes": [{"apiVersion": "v1", "kind": "Pod", "verbs": ["create"], "subresource": "binding"}]
	}]`)
}

func TestACRDFollowsTheTypes(t *testing.T) {
	type Common struct {
		Mode string `json:"mode" enum:"[\"a\", \"b\"]"`
	}
	type Spec struct {
		Common
		Size   uint8             `json:"size" default:"1" description:"How many."`
		Since  *time.Time        `json:"since"`
		Labels map[string]string `json:"labels,omitempty"`
		Nested []Spec            `json:"nested,omitzero"`
		Hidden string            `json:"-"`
	}
	crd := CustomResource[Spec, Common](CRD{APIVersion: "a.example/v1", Kind: "Policy"}).access.crd()
	expect(t, crd["metadata"], `{"name": "policies.a.example"}`)
	expect(t, crd["spec"].(Map)["versions"].([]Map)[0]["schema"], `{"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {
		"status": {"type": "object", "properties": {"mode": {"type": "string", "enum": ["a", "b"]}}},
		"spec": {"type": "object", "required": ["mode"], "properties": {
			"mode": {"type": "string", "enum": ["a", "b"]},
			"size": {"type": "integer", "minimum": 0, "maximum": 255, "default": 1, "description": "How many."},
			"since": {"type": "string", "format": "date-time"},
			"labels": {"type": "object", "additionalProperties": {"type": "string"}},
			"nested": {"type": "array", "items": {"x-kubernetes-preserve-unknown-fields": true}}
		}}
	}}}`)
}

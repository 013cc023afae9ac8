package windlass

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"windlass.dev/windlass/internal/wire"
)

type sized[N any] struct {
	Size N `json:"size"`
}

type box[N any] = Object[sized[N], sized[int]]

func boxes[N any](version string, crd CRD) Kind[box[N]] {
	crd.APIVersion, crd.Kind = "example.com/"+version, "Box"
	return CustomResource[sized[N], sized[int]](crd)
}

func boxConversions(v1 CRD) Conversions {
	hub := boxes[int]("v2", CRD{})
	return Conversions{
		Conversion[box[string], box[int]]{
			Version: boxes[string]("v1", v1), Hub: hub,
			ToHub: func(from *box[string], to *box[int]) (err error) {
				delete(to.Annotations, "from")
				to.Spec.Size, err = strconv.Atoi(from.Spec.Size)
				return err
			},
			FromHub: func(from *box[int], to *box[string]) error {
				to.Spec.Size = strconv.Itoa(from.Spec.Size)
				to.Annotate("from", "hub")
				return nil
			},
		},
		Conversion[box[bool], box[int]]{
			Version: boxes[bool]("v3", CRD{}), Hub: hub,
			ToHub:   func(_ *box[bool], to *box[int]) error { to.Status.Size = 0; return nil },
			FromHub: func(from *box[int], to *box[bool]) error { to.Spec.Size = from.Spec.Size > 0; return nil },
		},
	}
}

func reasonOf(err error) string {
	if err == nil {
		return ""
	}
	return problemOf(err).Reason
}

func TestVersionsShareOneCRDThatStoresTheHubUnlessAnotherIsMarked(t *testing.T) {
	onHub := Controllers{Controller[box[int]]{Parent: boxes[int]("v2", CRD{})}}
	for _, c := range []struct {
		plugin Plugin
		want   string
	}{
		{Plugin{Conversions: boxConversions(CRD{})}, "v1 v2* v3"},
		{Plugin{Conversions: boxConversions(CRD{Storage: true})}, "v1* v2 v3"},
		{Plugin{Conversions: boxConversions(CRD{}), Controllers: onHub}, "v2* v1 v3"},
		{Plugin{CRDs: []any{boxes[int]("v1", CRD{})}, Controllers: onHub}, "v2* v1"},
		{Plugin{CRDs: []any{boxes[int]("v1", CRD{}), boxes[int]("v2", CRD{})}, Controllers: onHub}, "v1* v2"},
	} {
		crds, names := c.plugin.crds(), []string{}
		for _, version := range crds[0].(Map)["spec"].(Map)["versions"].([]Map) {
			names = append(names, version["name"].(string)+map[any]string{true: "*"}[version["storage"]])
		}
		expect(t, []any{len(crds), strings.Join(names, " ")}, `[1, "`+c.want+`"]`)
	}
}

func TestTheManifestNamesWebhooksHubsAndRetiredVersions(t *testing.T) {
	webhook := Webhook[pod]{Kind: pods, Default: func(*Context, *Admission[pod]) error { return nil }, Reads: Kinds{pods}}
	manifest := Plugin{Webhooks: Webhooks{webhook}, Conversions: boxConversions(CRD{Deprecated: "old", Unserved: true})}.manifest()
	expect(t, manifest["webhooks"], `[{"apiVersion": "v1", "kind": "Pod", "validate": false, "default": true, "reads": [{"apiVersion": "v1", "kind": "Pod"}]}]`)
	expect(t, manifest["conversions"], `[{"apiVersion": "example.com/v2", "kind": "Box"}]`)
	v1 := manifest["crds"].([]any)[0].(Map)["spec"].(Map)["versions"].([]Map)[0]
	expect(t, []any{v1["served"], v1["deprecated"], v1["deprecationWarning"]}, `[false, true, "old"]`)
	expect(t, Plugin{}.manifest(), `{"name": "", "version": "", "crds": [], "controllers": []}`)
}

func TestVersionsThatDisagreeAreRefused(t *testing.T) {
	for want, plugin := range map[string]Plugin{
		"differ in Plural": {Conversions: boxConversions(CRD{ClusterScoped: true})},
		"defined twice":    {CRDs: []any{boxes[int]("v1", CRD{}), boxes[bool]("v1", CRD{})}},
		"needs ToHub":      {Conversions: Conversions{Conversion[box[int], box[int]]{Version: boxes[int]("v1", CRD{}), Hub: boxes[int]("v2", CRD{})}}},
	} {
		if _, err := (Fake{}).Manifest(plugin); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestConversionKeepsWhatTheFunctionLeavesAlone(t *testing.T) {
	plugin := Plugin{Conversions: boxConversions(CRD{})}
	hub := `{"apiVersion": "example.com/v2", "kind": "Box", "metadata": {"name": "a", "labels": {"b": "c"}}, "spec": {"size": 0}, "status": {"other": 1}}`
	old, _ := Fake{}.Convert(plugin, mapOf(hub), "example.com/v1")
	expect(t, old, `{"apiVersion": "example.com/v1", "kind": "Box", "spec": {"size": "0"}, "status": {"other": 1},
		"metadata": {"name": "a", "labels": {"b": "c"}, "annotations": {"from": "hub"}}}`)
	back, _ := Fake{}.Convert(plugin, old, "example.com/v2")
	expect(t, back, hub)
	far, _ := Fake{}.Convert(plugin, box[string]{Spec: sized[string]{"3"}}, "example.com/v3")
	expect(t, far, `{"apiVersion": "example.com/v3", "kind": "Box", "metadata": {}, "spec": {"size": true}}`)
	cleared, _ := Fake{}.Convert(plugin, box[bool]{Status: sized[int]{1}}, "example.com/v2")
	expect(t, cleared["status"], `{}`)
}

func TestAStatusOfAnotherShapeIsTheFunctionsToWrite(t *testing.T) {
	convert := func(from *Object[Empty, sized[string]], to *Object[Empty, sized[int]]) (err error) {
		to.Status.Size, err = strconv.Atoi(from.Status.Size)
		return err
	}
	for size, want := range map[string]string{"0": `{}`, "2": `{"size": 2}`} {
		converted, _ := convertWith(convert, membersOf(Map{"status": Map{"size": size}}), identity{})
		expect(t, converted["status"], want)
	}
}

func TestValidateSeesTheWriteAndReadsWhatItsControllerDoes(t *testing.T) {
	validate := func(ctx *Context, admission *Admission[pod]) (found Findings, _ error) {
		var config struct{ Word string }
		others, err := pods.Read(ctx, Query{})
		_, discoveryErr := ServerVersion(ctx)
		err = errors.Join(err, ctx.Config(&config))
		found.Refuse("spec", fmt.Sprintln(admission.Operation, admission.Object.Name, admission.OldObject != nil))
		found.Warn(fmt.Sprintln(admission.User.Username, admission.DryRun, len(others), config.Word, ctx.Now.Unix(), reasonOf(discoveryErr)))
		return found, err
	}
	named := func(name string) *pod { return &pod{ObjectMeta: ObjectMeta{Name: name, Namespace: "here"}} }
	fake := Fake{Objects: []any{named("x")}, User: User{Username: "ann"}, DryRun: true, Config: Map{"word": "hi"}, Now: time.Unix(7, 0)}
	plugin := Plugin{
		Webhooks:    Webhooks{Webhook[pod]{Kind: pods, Validate: validate, OnDelete: true}},
		Controllers: Controllers{Controller[pod]{Parent: pods, Reads: Kinds{pods}}},
	}
	for want, write := range map[string][2]*pod{"CREATE a false": {named("a")}, "UPDATE a true": {named("a"), named("b")}, "DELETE b true": {nil, named("b")}} {
		found, _ := fake.Validate(plugin, write[0], write[1])
		expect(t, found, `{"errors": [{"field": "spec", "message": "`+want+`\n"}], "warnings": ["ann true 1 hi 7 NotGranted\n"]}`)
	}
	plugin.Webhooks = Webhooks{Webhook[pod]{Kind: pods, Validate: validate, Reads: Kinds{pods}}}
	declaredTwice, _ := fake.Validate(plugin, named("a"), nil)
	expect(t, declaredTwice.Warnings, `["ann true 1 hi 7 NotGranted\n"]`)
	plugin = Plugin{Webhooks: Webhooks{Webhook[pod]{Kind: pods, Validate: validate}}}
	_, createErr := fake.Validate(plugin, named("a"), nil)
	_, deleteErr := fake.Validate(plugin, nil, named("a"))
	expect(t, []string{reasonOf(createErr), reasonOf(deleteErr)}, `["NotGranted", ""]`)
}

func TestDefaultAnswersWithTheObjectBeforeAndAfterEvenIfItsSpecIsZero(t *testing.T) {
	type partial = Object[sized[int], Empty]
	plugin := Plugin{Webhooks: Webhooks{Webhook[partial]{Kind: KindOf[partial]("v1", "Pod"), Default: func(_ *Context, admission *Admission[partial]) error {
		admission.Object.Spec.Size = cmp.Or(admission.Object.Spec.Size, 3)
		return nil
	}}}}
	answer, _ := guest{plugin}.Webhook(wire.Default, `{"apiVersion": "v1", "kind": "Pod", "object": {"spec": {"containers": []}}}`, nil)
	expect(t, mapOf(answer), `{"unchanged": {"metadata": {}, "spec": {"size": 0}}, "object": {"metadata": {}, "spec": {"size": 3}}}`)
	defaulted, _ := Fake{}.Default(plugin, partial{}, nil)
	expect(t, defaulted["spec"], `{"size": 3}`)
}

func TestAFailedCallHasAReason(t *testing.T) {
	plugin := Plugin{
		Conversions: boxConversions(CRD{}),
		Webhooks:    Webhooks{Webhook[pod]{Kind: pods, Default: func(*Context, *Admission[pod]) error { panic("oops") }}},
	}
	reason := func(_ any, err error) string { return reasonOf(err) }
	expect(t, []string{
		reason(Fake{}.Validate(plugin, pod{}, nil)),
		reason(Fake{}.Convert(plugin, box[int]{}, "example.com/v9")),
		reason(Fake{}.Default(plugin, Map{"apiVersion": "v1", "kind": "Pod", "spec": 1}, nil)),
		reason(Fake{}.Convert(plugin, Map{"apiVersion": "example.com/v1", "kind": "Box", "spec": 1}, "example.com/v2")),
		reason(Fake{}.Default(plugin, pod{}, nil)),
		reason(Fake{}.Convert(plugin, box[string]{}, "example.com/v2")),
	}, `["NoWebhook", "NoWebhook", "InvalidObject", "InvalidObject", "ReconcileFailed", "ReconcileFailed"]`)
}

package windlass

import (
	"encoding/base64"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"windlass.dev/windlass/internal/generated"
)

func TestOptionsAreSentOnlyWhenSet(t *testing.T) {
	var sent []string
	for _, child := range Children(
		Child{Guards: []string{}}, Child{RunOnce: true}, Child{DuringTeardown: true}, Child{KeepNulls: true},
		Child{Guards: []string{"Pod"}}, Child{Rolling: Rolling{Group: "a"}},
	).lower(nil).Children {
		sent = append(sent, child.Options)
	}
	want := ` {"runOnce":true} {"duringTeardown":true} {"keepNulls":true} {"guards":["Pod"]} {"rolling":{"group":"a","maxUnavailable":1}}`
	expect(t, strings.Join(sent, " "), encode(want))
}

func TestTheFakeShowsOptionsAndNulls(t *testing.T) {
	for _, child := range []Child{
		{RunOnce: true, Guards: []string{"Pod/a"}}, {DuringTeardown: true, Rolling: Rolling{"members", 2}}, {KeepNulls: true},
	} {
		child.Object, child.Update = Map{"spec": Map{"limit": nil}}, UpdateApply
		expect(t, run(Fake{}, Controller[Map]{Reconcile: returning(Children(child), nil)}).Children[0], encode(child))
	}
}

func TestChildHTTPIsLeftOutWhenFalse(t *testing.T) {
	with, _ := Fake{}.Manifest(Plugin{ChildHTTP: true})
	without, _ := Fake{}.Manifest(Plugin{})
	expect(t, []any{with["childHttp"], without["childHttp"]}, `[true, null]`)
}

func TestTheFakeAnswersDiscovery(t *testing.T) {
	controller := Controller[Map]{Reconcile: func(ctx *Context, _ *Map) (*Response, error) {
		version, _ := ServerVersion(ctx)
		all, _ := ServedKinds(ctx, "")
		core, _ := ServedKinds(ctx, "v1")
		job, _ := Serves(ctx, "batch/v1", "Job")
		misplaced, _ := Serves(ctx, "v1", "Job")
		return LeaveChildren().Status(Map{"got": []any{version.Minor, version.GitVersion, len(all), core, job, misplaced}}), nil
	}}
	expect(t, run(Fake{}, controller).Status["got"], `[34, "v1.34.0", 0, [], false, false]`)
	fake := Fake{Version: Version{1, 30, "v1.30.2-eks"}, Kinds: []ServedKind{{"v1", "Node", "nodes", false}, {"batch/v1", "Job", "jobs", true}}}
	expect(t, run(fake, controller).Status["got"],
		`[30, "v1.30.2-eks", 2, [{"apiVersion": "v1", "kind": "Node", "plural": "nodes", "namespaced": false}], true, false]`)
}

func TestPackedFilesComeFromTheFakeOrTheFolder(t *testing.T) {
	plugin := Configured(func(Empty) (Plugin, error) {
		text, err := PackedText("a/b")
		return Plugin{Name: text, Description: strings.Join(PackedPaths(), " ")}, err
	})
	t.Chdir(t.TempDir())
	_, err := PackedBytes("a/b")
	expect(t, []any{PackedPaths(), errors.Is(err, fs.ErrNotExist)}, `[[], true]`)
	if err := errors.Join(os.MkdirAll("packed/a", 0o700), os.WriteFile("packed/a/b", []byte("folder"), 0o600)); err != nil {
		t.Fatal(err)
	}
	own, _ := Fake{Packed: map[string]string{"a/b": "own", "a.txt": ""}}.Manifest(plugin)
	folder, _ := Fake{}.Manifest(plugin)
	expect(t, []any{own["name"], own["description"], folder["name"], folder["description"]}, `["own", "a.txt a/b", "folder", "a/b"]`)
}

var secrets = Kinds{KindOf[Map]("v1", "Secret")}

func secret(name string, data any) Map {
	return Map{"apiVersion": "v1", "kind": "Secret", "metadata": Map{"name": name}, "data": data}
}

func ensuring(ensure func(*Context) (*GeneratedSecret, error), stored ...any) Output {
	return run(Fake{Children: stored}, Controller[Map]{Children: secrets, Reconcile: func(ctx *Context, _ *Map) (*Response, error) {
		generated, err := ensure(ctx)
		if err != nil {
			return nil, err
		}
		return Children(generated.Child).Status(Map{"value": generated.Value}), nil
	}})
}

func TestAPasswordIsMadeOnce(t *testing.T) {
	ensure := Password{Secret: "p", Guards: []string{"Pod"}}.Ensure
	first := ensuring(ensure)
	value := first.Status["value"].(string)
	if !regexp.MustCompile(`^[A-Za-z0-9]{32}$`).MatchString(value) || ensuring(ensure).Status["value"] == value {
		t.Errorf("%q is not a fresh password", value)
	}
	child := first.Children[0]
	expect(t, []any{child.Update, child.Wave, child.Guards, child.Object.(Map)["type"]}, `["apply", -1, ["Pod"], "Opaque"]`)
	expect(t, ensuring(ensure, child.Object), encode(first))
	// Bytes that are not UTF-8.
	expect(t, ensuring(ensure, secret("p", Map{"password": "/wA="})).Child("Secret", "p")["data"], `{"password": "/wA="}`)
}

func TestEveryCharacterOfAPasswordIsAsLikely(t *testing.T) {
	counts := map[byte]int{}
	for drawn := range 256 {
		source := byte(drawn)
		text, _ := newPassword(func(bytes []byte) error {
			for i := range bytes {
				bytes[i] = source
			}
			source++
			return nil
		})
		if password, _ := base64.StdEncoding.DecodeString(text); source == byte(drawn+1) {
			counts[password[0]]++
		}
	}
	for character, count := range counts {
		if count != 4 {
			t.Errorf("%c comes from %d bytes", character, count)
		}
	}
	expect(t, len(counts), "62")
}

func TestADamagedOrUnreadablePasswordIsNotReplaced(t *testing.T) {
	for _, data := range []any{nil, Map{"other": "YQ=="}, Map{"password": ""}} {
		output := ensuring(Password{Secret: "p"}.Ensure, secret("p", data))
		expect(t, []any{output.Outcome, output.Reason, output.Children}, `["stalled", "SecretDamaged", null]`)
	}
	undeclared := run(Fake{}, Controller[Map]{Reconcile: func(ctx *Context, _ *Map) (*Response, error) {
		_, err := Password{Secret: "p"}.Ensure(ctx)
		return nil, err
	}})
	expect(t, undeclared.Reason, `"NotGranted"`)
}

func TestCertificatesAreKeptAndComeAfterTheirAuthority(t *testing.T) {
	authority := Authority{Secret: "ca", Guards: []string{"Pod"}}.Ensure
	certificate := func(ctx *Context) (*GeneratedSecret, error) {
		issuer, _ := authority(ctx)
		return Certificate{Secret: "tls", Authority: issuer}.Ensure(ctx)
	}
	summary := func(output Output) []any {
		child := output.Children[0]
		return []any{child.Wave, child.Guards, child.Object.(Map)["type"], output.Status["value"]}
	}
	expect(t, summary(ensuring(authority)), `[-2, ["Pod"], "kubernetes.io/tls", "placeholder tls.crt"]`)
	expect(t, summary(ensuring(certificate, secret("tls", Map{"tls.crt": "YQ=="}))), `[-1, null, "kubernetes.io/tls", "a"]`)
	expect(t, ensuring(Authority{Secret: "ca", Days: 6}.Ensure).Outcome, `"stalled"`)
	expect(t, ensuring(Certificate{Secret: "tls"}.Ensure).Reason, `"NoAuthority"`)
}

func TestARenewalTellsAnAbsentSecretFromAnEmptyOne(t *testing.T) {
	ctx := &Context{host: fakeHost{Fake: Fake{Children: []any{secret("empty", nil)}}, declared: declaration{Children: secrets.declare()}}}
	for name, want := range map[string]string{"absent": "", "empty": `, "current": {}`} {
		current, _ := storedData(ctx, name)
		expect(t, renewal{Current: current}, `{"commonName": "", "days": 0`+want+`}`)
	}
}

func TestRulesGoOnTheRootOrAnyField(t *testing.T) {
	type Spec struct {
		Ports map[string][]int64 `json:"ports"`
	}
	kind := func(rules ...Rule) AnyKind { return CustomResource[Spec, Empty](CRD{Rules: rules}) }
	crd := kind(Rule{"", "a", "A"}, Rule{"/spec", "b", ""}, Rule{"/spec", "c", ""}, Rule{"/spec/ports/*/*", "d", ""}).declare().crd()
	expect(t, crd["spec"].(Map)["versions"].([]Map)[0]["schema"].(Map)["openAPIV3Schema"], `{
		"type": "object", "required": ["spec"], "x-kubernetes-validations": [{"rule": "a", "message": "A"}], "properties": {
			"status": {"type": "object", "properties": {}},
			"spec": {"type": "object", "required": ["ports"], "x-kubernetes-validations": [{"rule": "b"}, {"rule": "c"}], "properties": {
				"ports": {"type": "object", "additionalProperties": {"type": "array", "items":
					{"type": "integer", "format": "int64", "x-kubernetes-validations": [{"rule": "d"}]}}}
			}}
		}}`)
	for _, field := range []string{"spec", "/spec/port", "/spec/*"} {
		if _, err := (Fake{}).Manifest(Plugin{CRDs: []any{kind(Rule{Field: field})}}); err == nil || !strings.Contains(err.Error(), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func TestAKindFromMarkersTakesItsGeneratedCRD(t *testing.T) {
	type Backup struct{}
	crds := func(apiVersion string) any {
		kind := FromMarkers[Backup](apiVersion)
		manifest, err := Fake{}.Manifest(Plugin{CRDs: []any{kind}, Controllers: Controllers{Controller[Backup]{Parent: kind}}})
		if err != nil {
			return strings.Contains(err.Error(), "no markers define Backup in "+apiVersion)
		}
		return manifest["crds"]
	}
	expect(t, crds("a.example/v1"), `[]`)
	generated.CRDs = [][2]string{{"a.example/v1 Other", `{"is": "other"}`}, {"a.example/v1 Backup", `{"is": "backup"}`}}
	t.Cleanup(func() { generated.CRDs = nil })
	expect(t, []any{crds("a.example/v1"), crds("a.example/v2")}, `[[{"is": "backup"}], true]`)
}

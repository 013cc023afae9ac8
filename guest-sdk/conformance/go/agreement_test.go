package main

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	"windlass.dev/windlass"
)

// The end-to-end suite `agreement` holds the tables to the real thing. These tests are not beside the fake,
// because that folder is copied into every Go project.
func readTable(name string, into any) error {
	file, err := os.Open("../../../tests/e2e/tests/agreement/" + name)
	if err != nil {
		return err
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.UseNumber()
	return decoder.Decode(into)
}

func TestTheFakeReadsAsTheAPIServerDoes(t *testing.T) {
	var table struct {
		Objects []any
		Cases   []struct {
			Case  string
			Query struct {
				Kind string
				windlass.Query
			}
			Found []string
		}
	}
	if err := readTable("reads.json", &table); err != nil || len(table.Cases) == 0 {
		t.Fatal("no cases:", err)
	}
	for _, c := range table.Cases {
		kind := windlass.KindOf[windlass.Object[Map, windlass.Empty]]("v1", c.Query.Kind).AnyNamespace()
		var found []string
		reconcile := func(ctx *windlass.Context, _ *Map) (*windlass.Response, error) {
			objects, err := kind.Read(ctx, c.Query.Query)
			for _, object := range objects {
				found = append(found, object.Namespace+"/"+object.Name)
			}
			return windlass.LeaveChildren(), err
		}
		only := windlass.Controller[Map]{Name: "test", Reads: windlass.Kinds{kind}, Reconcile: reconcile}
		parent := Map{"metadata": Map{"name": "a", "namespace": "here"}}
		output := windlass.Fake{Objects: table.Objects}.Run(windlass.Plugin{Controllers: windlass.Controllers{only}}, "test", parent)
		reason := ""
		if c.Found == nil {
			reason = "InvalidQuery"
		}
		if output.Reason != reason || !slices.Equal(found, c.Found) {
			t.Errorf("%s: got %q %v, want %q %v", c.Case, output.Reason, found, reason, c.Found)
		}
	}
}

func TestTheFakeShowsTheFieldsThatTheHostDoes(t *testing.T) {
	var table struct {
		Object, Always Map
		FieldSelector  string
		Cases          []struct {
			Case    string
			Fields  []string
			Shown   Map
			IsEmpty bool
		}
	}
	if err := readTable("fields.json", &table); err != nil || len(table.Cases) == 0 {
		t.Fatal("no cases:", err)
	}
	for _, c := range table.Cases {
		kind := windlass.KindOf[Map]("example.com/v1", "Show").Fields(c.Fields...)
		var children, read []*Map
		reconcile := func(ctx *windlass.Context, _ *Map) (_ *windlass.Response, err error) {
			if children, err = kind.Children(ctx); err == nil {
				read, err = kind.Read(ctx, windlass.Query{FieldSelector: table.FieldSelector})
			}
			return windlass.LeaveChildren(), err
		}
		only := windlass.Controller[Map]{
			Name: "test", Children: windlass.Kinds{kind.OmitEmpty()}, Reads: windlass.Kinds{kind}, Reconcile: reconcile,
		}
		fake := windlass.Fake{Children: []any{table.Object}, Objects: []any{table.Object}}
		parent := Map{"metadata": Map{"name": "a", "namespace": "here"}}
		output := fake.Run(windlass.Plugin{Controllers: windlass.Controllers{only}}, "test", parent)
		shown := maps.Clone(table.Always)
		maps.Copy(shown, c.Shown)
		isShown := func(found []*Map) bool { return reflect.DeepEqual(found, []*Map{&shown}) }
		if !isShown(read) || (c.IsEmpty && len(children) > 0) || (!c.IsEmpty && !isShown(children)) {
			got, _ := json.Marshal(Map{"read": read, "children": children})
			t.Errorf("%s: got %s, want %v. %s", c.Case, got, shown, output.Message)
		}
	}
}

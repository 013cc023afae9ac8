package main

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"windlass.dev/windlass"
)

// The end-to-end suite `agreement` holds the table to a real API server. This test is not beside the fake,
// because that folder is copied into every Go project.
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
	text, err := os.ReadFile("../../../tests/e2e/tests/agreement/reads.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &table); err != nil || len(table.Cases) == 0 {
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

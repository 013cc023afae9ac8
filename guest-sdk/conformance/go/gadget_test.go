package main

import (
	"fmt"
	"testing"

	"windlass.dev/windlass"
)

func TestAnOldGadgetIsConvertedDefaultedAndValidated(t *testing.T) {
	plugin := windlass.Configured(setup)
	fake := windlass.Fake{Config: Config{Webhooks: true}, User: windlass.User{Username: "ann"}}
	old := OldGadget{ObjectMeta: windlass.ObjectMeta{Name: "a"}, Spec: OldGadgetSpec{"11x4", Looks{Note: new("echo")}}}
	gadget := must(fake.Default(plugin, must(fake.Convert(plugin, old, defaultGroup+"/v2")), nil))
	got := fmt.Sprint(gadget["metadata"], gadget["spec"], must(fake.Validate(plugin, gadget, nil)))
	want := "map[annotations:map[made-by:ann] name:a] map[color:grey height:4 note:echo width:11] " +
		"{[{spec.width is over 10}] [CREATE ann dryRun=false conformance.example.com]}"
	if got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

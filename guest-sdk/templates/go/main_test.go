package main

import (
	"reflect"
	"testing"

	"windlass.dev/windlass"
)

func TestGreetsByName(t *testing.T) {
	parent := Greeting{ObjectMeta: windlass.ObjectMeta{Name: "hello"}, Spec: Spec{Name: "world"}}
	output := windlass.Fake{}.Run(plugin, "greeting", parent)
	want := windlass.Map{"message": "Hello, world!"}
	if got := output.Child("ConfigMap", "hello")["data"]; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// This plugin keeps a ConfigMap for each Greeting.
package main

import "windlass.dev/windlass"

type Spec struct {
	Name string `json:"name" description:"Whom to greet."`
}

type Status struct {
	Message string `json:"message"`
}

var greetings = windlass.CustomResource[Spec, Status](windlass.CRD{
	APIVersion: "new-plugin.example.com/v1alpha1",
	Kind:       "Greeting",
	Columns:    []windlass.Column{{Name: "Message", Type: "string", JSONPath: ".status.message"}, windlass.ReadyColumn},
})

type Greeting = windlass.Object[Spec, Status]

func reconcile(_ *windlass.Context, greeting *Greeting) (*windlass.Response, error) {
	message := "Hello, " + greeting.Spec.Name + "!"
	configMap := windlass.Map{
		"apiVersion": "v1",
		"kind":       "ConfigMap",
		"metadata":   windlass.Map{"name": greeting.Name},
		"data":       windlass.Map{"message": message},
	}
	return windlass.Children(configMap).Status(Status{Message: message}), nil
}

var plugin = windlass.Plugin{
	Name:    "new-plugin",
	Version: "0.1.0",
	Controllers: windlass.Controllers{windlass.Controller[Greeting]{
		Name:      "greeting",
		Parent:    greetings,
		Children:  windlass.Kinds{windlass.KindOf[windlass.Map]("v1", "ConfigMap")},
		Reconcile: reconcile,
	}},
}

func init() { windlass.Register(plugin) }

// The host calls the plugin's functions, and never main.
func main() {}

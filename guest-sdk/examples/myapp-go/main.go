// This plugin runs a container image as a Deployment behind a Service.
package main

import "windlass.dev/windlass"

type Spec struct {
	Image    string `json:"image" minLength:"1" description:"The container image."`
	Replicas int32  `json:"replicas" minimum:"0" description:"How many Pods run."`
	Port     uint16 `json:"port" minimum:"1" description:"The container's and the Service's port."`
}

type Status struct {
	ReadyReplicas int32 `json:"readyReplicas"`
}

type MyApp = windlass.Object[Spec, Status]
type Map = windlass.Map

var deployments = windlass.KindOf[struct{ Status Status }]("apps/v1", "Deployment")

func reconcile(ctx *windlass.Context, app *MyApp) (*windlass.Response, error) {
	labels, port := Map{"myapp": app.Name}, app.Spec.Port
	container := Map{"name": "app-container", "image": app.Spec.Image, "ports": []Map{{"containerPort": port}}}
	pod := Map{"metadata": Map{"labels": labels}, "spec": Map{"containers": []Map{container}}}
	response := windlass.Children(Map{
		"apiVersion": "apps/v1", "kind": "Deployment",
		"metadata": Map{"name": app.Name + "-deployment", "labels": labels},
		"spec":     Map{"replicas": app.Spec.Replicas, "selector": Map{"matchLabels": labels}, "template": pod},
	}, Map{
		"apiVersion": "v1", "kind": "Service",
		"metadata": Map{"name": app.Name + "-service", "labels": labels},
		"spec":     Map{"type": "ClusterIP", "selector": labels, "ports": []Map{{"name": "http", "port": port, "targetPort": port}}},
	})
	observed, err := deployments.Child(ctx, app.Name+"-deployment")
	if observed == nil {
		return response.Status(Status{}), err
	}
	return response.Status(observed.Status), nil
}

func init() {
	myApps := windlass.CustomResource[Spec, Status](windlass.CRD{
		APIVersion: "myapp.example.com/v1alpha1", Kind: "MyApp",
		Columns: []windlass.Column{
			{Name: "Image", Type: "string", JSONPath: ".spec.image"},
			{Name: "Replicas", Type: "integer", JSONPath: ".spec.replicas"},
			{Name: "Ready Replicas", Type: "integer", JSONPath: ".status.readyReplicas"},
			windlass.ReadyColumn,
		},
	})
	windlass.Register(windlass.Plugin{Name: "myapp", Version: "0.1.0", Controllers: windlass.Controllers{
		windlass.Controller[MyApp]{
			Name: "myapp", Parent: myApps, Reconcile: reconcile,
			Children: windlass.Kinds{deployments.Fields("/status/readyReplicas").OmitEmpty(), windlass.KindOf[Map]("v1", "Service")},
		},
	}})
}

func main() {}

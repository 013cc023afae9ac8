// Package windlass is for writing Windlass plugins: a plain function from a parent object to the
// children that it should have. Package main calls [Register] from an init function.
package windlass

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"runtime/debug"
	"strings"
	"time"

	"windlass.dev/windlass/internal/wire"
)

// Map is a JSON object. Numbers are read into it as [json.Number], so none loses digits.
type Map = map[string]any

// Plugin is the controllers and webhooks that share a .wasm file.
type Plugin struct {
	// Name, Version and Description are shown to people.
	Name, Version, Description string
	// Config is a value of the type that the operator's config must fit, such as Config{}.
	Config any
	// HTTP lists the origins, such as "https://example.com", that [Context.Fetch] calls.
	HTTP []string
	// ChildHTTP asks to call the parent's own Services and Pods with [Context.Fetch].
	ChildHTTP bool
	// CRDs are installed besides those of the parents, webhooks and conversions: kinds from
	// [CustomResource] or [FromMarkers], or whole CustomResourceDefinitions.
	CRDs        []any
	Controllers Controllers
	Webhooks    Webhooks
	Conversions Conversions
}

// Source is a [Plugin], or the result of [Configured].
type Source interface {
	load(config string) (Plugin, error)
}

// Register makes this the plugin that the host calls. Call it from an init function: main never runs.
func Register(plugin Source) { export(plugin) }

// Configured is a plugin whose manifest depends on the operator's config.
func Configured[C any](setup func(config C) (Plugin, error)) Source { return configured[C](setup) }

type configured[C any] func(C) (Plugin, error)

func (setup configured[C]) load(text string) (Plugin, error) {
	var config C
	if err := decode(text, &config); err != nil {
		return Plugin{}, Stalled("InvalidConfig", err.Error())
	}
	plugin, err := setup(config)
	if plugin.Config == nil {
		plugin.Config = config
	}
	return plugin, err
}

func (p Plugin) load(string) (Plugin, error) { return p, nil }

func (p Plugin) manifest() Map {
	manifest := Map{"name": p.Name, "version": p.Version}
	controllers, webhooks := []declaration{}, []webhookDeclaration{}
	for _, controller := range p.Controllers {
		controllers = append(controllers, controller.declare())
	}
	manifest["crds"], manifest["controllers"] = p.crds(), controllers
	for _, webhook := range p.Webhooks {
		webhooks = append(webhooks, webhook.declare())
	}
	if len(webhooks) > 0 {
		manifest["webhooks"] = webhooks
	}
	if len(p.Conversions) > 0 {
		manifest["conversions"] = p.hubs()
	}
	if p.Description != "" {
		manifest["description"] = p.Description
	}
	if p.Config != nil {
		manifest["configSchema"] = schemaOf(reflect.TypeOf(p.Config), nil)
	}
	if len(p.HTTP) > 0 {
		manifest["http"] = p.HTTP
	}
	if p.ChildHTTP {
		manifest["childHttp"] = true
	}
	return manifest
}

func (p Plugin) controller(name string) (AnyController, error) {
	for _, controller := range p.Controllers {
		if controller.declare().Name == name {
			return controller, nil
		}
	}
	return nil, Stalled("UnknownController", "the plugin has no controller "+name)
}

// guest turns the host's calls into calls of the author's code.
type guest struct{ source Source }

func (g guest) withPlugin(config string, use func(Plugin) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			slog.Error(fmt.Sprintf("panic: %v\n%s", cause, debug.Stack()))
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	if g.source == nil {
		return Stalled("NotRegistered", "package main must call windlass.Register from an init function")
	}
	plugin, err := g.source.load(config)
	if err != nil {
		return err
	}
	return use(plugin)
}

func (g guest) Describe(config string) (manifest string, _ *wire.Problem) {
	err := g.withPlugin(config, func(plugin Plugin) error {
		manifest = encode(plugin.manifest())
		return nil
	})
	if err != nil {
		return "", problemOf(err).lower()
	}
	return manifest, nil
}

func (g guest) Reconcile(request wire.Request, host wire.Host) (lowered wire.Response) {
	err := g.withPlugin(request.Config, func(plugin Plugin) error {
		controller, err := plugin.controller(request.Controller)
		if err != nil {
			return err
		}
		ctx := &Context{Phase: Phase(request.Phase), Now: time.UnixMilli(request.NowMs).UTC(), host: host, request: request}
		response, err := controller.run(ctx)
		if err == nil {
			lowered = response.lower(controller.declare().Children)
		}
		return err
	})
	if err != nil {
		return (&Response{problem: problemOf(err)}).lower(nil)
	}
	return lowered
}

func decode(text string, into any) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// encode panics on a value that JSON cannot hold, which is a bug in the plugin.
func encode(value any) string {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(text.String(), "\n")
}

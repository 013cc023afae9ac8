package windlass

import (
	"encoding/json"
	"slices"

	"windlass.dev/windlass/internal/wire"
)

// Validate calls the plugin's Validate for an object's kind. With a nil old object the write is a create, and with a nil
// object a delete. Unlike the host, it neither converts nor defaults first, and excuses no error that the old object has.
func (f Fake) Validate(plugin Source, object, old any) (findings Findings, err error) {
	err = f.admit(plugin, wire.Validate, object, old, &findings)
	return findings, err
}

// Default returns an object with its defaults, as its type writes it. With a nil old object the write is a create.
func (f Fake) Default(plugin Source, object, old any) (Map, error) {
	var answer struct{ Object Map }
	err := f.admit(plugin, wire.Default, object, old, &answer)
	return answer.Object, err
}

// Convert returns an object in another version of its kind, by way of the hub.
func (f Fake) Convert(plugin Source, object any, apiVersion string) (Map, error) {
	defer usePacked(f.Packed)()
	var text string
	var hub identity
	err := guest{plugin}.withPlugin(f.config(), func(plugin Plugin) error {
		text = plugin.withTypeMeta(object)
		hub = plugin.hubOf(identity{APIVersion: apiVersion, Kind: headerOf(text).Kind})
		return nil
	})
	if err != nil {
		return nil, problemOf(err)
	}
	for _, next := range []string{hub.APIVersion, apiVersion} {
		if from := headerOf(text).APIVersion; from != next && from != apiVersion {
			var converted []json.RawMessage
			request := Map{"kind": hub.Kind, "from": from, "to": next, "objects": []Map{mapOf(text)}}
			if err := f.call(plugin, wire.Convert, request, nil, &converted); err != nil {
				return nil, err
			}
			text = string(converted[0])
		}
	}
	return mapOf(text), nil
}

func (f Fake) admit(source Source, export wire.Webhook, object, old, answer any) error {
	defer usePacked(f.Packed)()
	f.HTTP = nil
	request, host, called := Map{"user": f.User, "dryRun": f.DryRun}, fakeHost{Fake: f, inWebhook: true}, true
	err := guest{source}.withPlugin(f.config(), func(plugin Plugin) error {
		text, oldText, operation := plugin.withTypeMeta(object), plugin.withTypeMeta(old), OperationUpdate
		if oldText == "null" {
			operation = OperationCreate
		} else if text == "null" {
			text, operation = oldText, OperationDelete
		}
		found := headerOf(text)
		request["apiVersion"], request["kind"], request["operation"] = found.APIVersion, found.Kind, operation
		request["object"], request["oldObject"] = mapOf(text), mapOf(oldText)
		webhook, err := plugin.webhook(export, identity{APIVersion: found.APIVersion, Kind: found.Kind})
		if err != nil {
			return err
		}
		declared := webhook.declare()
		called = operation != OperationDelete || export == wire.Validate && declared.OnDelete
		host.namespace, host.declared.Reads = found.Namespace, declared.Reads
		for _, controller := range slices.Backward(plugin.Controllers) {
			if controller := controller.declare(); controller.Parent.sameObjects(declared.identity) {
				host.declared.Reads = append(host.declared.Reads, controller.Reads...)
			}
		}
		return nil
	})
	if err != nil {
		return problemOf(err)
	}
	if !called {
		return nil
	}
	return f.call(source, export, request, host, answer)
}

func (f Fake) call(plugin Source, export wire.Webhook, request Map, host wire.Host, answer any) error {
	request["config"] = json.RawMessage(f.config())
	if !f.Now.IsZero() {
		request["nowMs"] = f.Now.UnixMilli()
	}
	text, problem := guest{plugin}.Webhook(export, encode(request), host)
	if problem != nil {
		return Stalled(problem.Reason, problem.Message)
	}
	return decode(text, answer)
}

// withTypeMeta encodes an object, which may leave out its TypeMeta if its type is that of one kind only.
func (p Plugin) withTypeMeta(object any) string {
	var kinds []access
	seen := map[string]bool{}
	add := func(kind identity) {
		if key := kind.APIVersion + " " + kind.Kind + " " + kind.goType.String(); !seen[key] {
			seen[key], kinds = true, append(kinds, access{identity: kind})
		}
	}
	for _, webhook := range p.Webhooks {
		add(webhook.declare().identity)
	}
	for _, conversion := range p.Conversions {
		version, hub := conversion.declare()
		add(version)
		add(hub)
	}
	return encode(withTypeMeta(object, kinds))
}

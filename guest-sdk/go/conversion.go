package windlass

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
)

// Conversion converts one version of a kind, of type V, to and from the kind's hub version, of type H.
//
// Each function is given `to` with the metadata and the status of `from`, and fills in the spec. It may change
// labels, annotations and the status too; what it leaves alone stays exactly as it was.
type Conversion[V, H any] struct {
	Version Kind[V]
	// Hub is the same in all of a kind's conversions. It is stored, unless another version is marked for that.
	Hub     Kind[H]
	ToHub   func(from *V, to *H) error
	FromHub func(from *H, to *V) error
}

// AnyConversion is a [Conversion] between any types.
type AnyConversion interface {
	declare() (version, hub identity)
	run(object members, toHub bool) (members, error)
}

// Conversions lists one conversion for each version that is not a hub.
type Conversions []AnyConversion

func (c Conversion[V, H]) declare() (version, hub identity) {
	version, hub = c.Version.access.identity, c.Hub.access.identity
	if c.ToHub == nil || c.FromHub == nil || !version.sameObjects(hub) || version.is(hub) {
		panic(fmt.Sprintf("the conversion of %s %s needs ToHub, FromHub, and another version of that kind as its Hub", version.APIVersion, version.Kind))
	}
	return version, hub
}

func (c Conversion[V, H]) run(object members, toHub bool) (members, error) {
	if toHub {
		return convertWith(c.ToHub, object, c.Hub.access.identity)
	}
	return convertWith(c.FromHub, object, c.Version.access.identity)
}

func (p Plugin) convert(request webhookRequest) (_ []members, err error) {
	from, to := identity{APIVersion: request.From, Kind: request.Kind}, identity{APIVersion: request.To, Kind: request.Kind}
	for _, conversion := range p.Conversions {
		if version, hub := conversion.declare(); version.is(from) && hub.is(to) || hub.is(from) && version.is(to) {
			converted := make([]members, len(request.Objects))
			for i, object := range request.Objects {
				if converted[i], err = conversion.run(object, hub.is(to)); err != nil {
					return nil, err
				}
			}
			return converted, nil
		}
	}
	return nil, Stalled("NoWebhook", fmt.Sprintf("the plugin does not convert %s from %s to %s", request.Kind, request.From, request.To))
}

func convertWith[F, T any](convert func(*F, *T) error, original members, kind identity) (members, error) {
	from, to := new(F), new(T)
	if err := decode(encode(original), from); err != nil {
		return nil, Stalled("InvalidObject", err.Error())
	}
	if err := decode(encode(Map{"apiVersion": kind.APIVersion, "kind": kind.Kind, "metadata": original["metadata"]}), to); err != nil {
		return nil, Stalled("InvalidObject", err.Error())
	}
	// Of a status that has another shape, `to` gets what fits, and the rest is up to the function.
	statusFits := original["status"] == nil || decode(encode(members{"status": original["status"]}), to) == nil
	before := membersOf(to)
	if err := convert(from, to); err != nil {
		return nil, err
	}
	result := membersOf(to)
	if statusFits && bytes.Equal(before["status"], result["status"]) {
		copyMember(result, original, "status")
	} else if status := result["status"]; status == nil || string(status) == "null" {
		// The host would take none to mean the original's.
		result["status"] = json.RawMessage("{}")
	}
	result["metadata"] = changedMetadata(original["metadata"], before["metadata"], result["metadata"])
	result["apiVersion"], result["kind"] = json.RawMessage(encode(kind.APIVersion)), json.RawMessage(encode(kind.Kind))
	return result, nil
}

// changedMetadata starts from the original, since a type may lack labels or annotations.
func changedMetadata(original, before, after json.RawMessage) json.RawMessage {
	parse := func(text json.RawMessage) members {
		var found members
		// Metadata that is absent has no members.
		_ = json.Unmarshal(text, &found)
		return found
	}
	metadata, old, changed := members{}, parse(before), parse(after)
	maps.Copy(metadata, parse(original))
	for _, key := range []string{"labels", "annotations"} {
		if !bytes.Equal(old[key], changed[key]) {
			copyMember(metadata, changed, key)
		}
	}
	return json.RawMessage(encode(metadata))
}

func copyMember(to, from members, key string) {
	if to[key] = from[key]; from[key] == nil {
		delete(to, key)
	}
}

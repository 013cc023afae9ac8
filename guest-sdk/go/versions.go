package windlass

import (
	"fmt"
	"reflect"
	"slices"
)

// definitions are the manifest's CRDs. Kinds from [CustomResource] that differ only in version share one.
type definitions struct {
	crds []any
	// kinds holds, for each CRD, the kind that it was first made from, if any.
	kinds []identity
}

func (p Plugin) crds() []any {
	all := definitions{crds: []any{}}
	for _, controller := range p.Controllers {
		all.addKind(controller.declare().Parent.identity, false)
	}
	for _, crd := range p.CRDs {
		if kind, ok := crd.(AnyKind); ok && kind.declare().crd != nil {
			all.addKind(kind.declare().identity, true)
		} else {
			all.add(crd, identity{})
		}
	}
	for _, conversion := range p.Conversions {
		version, hub := conversion.declare()
		all.addKind(version, false)
		all.addKind(hub, false)
	}
	for _, webhook := range p.Webhooks {
		all.addKind(webhook.declare().identity, false)
	}
	for i, kind := range all.kinds {
		if kind.oneVersion {
			versions := all.crds[i].(Map)["spec"].(Map)["versions"].([]Map)
			kind.APIVersion = kind.group() + "/" + versions[0]["name"].(string)
			markStorage(versions, p.hubOf(kind))
		}
	}
	return all.crds
}

// hubOf gives the kind itself if it has no conversions.
func (p Plugin) hubOf(kind identity) identity {
	for _, conversion := range p.Conversions {
		if _, hub := conversion.declare(); hub.sameObjects(kind) {
			return hub
		}
	}
	return kind
}

func (p Plugin) hubs() (hubs []identity) {
	for _, conversion := range p.Conversions {
		if _, hub := conversion.declare(); !slices.ContainsFunc(hubs, hub.is) {
			hubs = append(hubs, hub)
		}
	}
	return hubs
}

func (d *definitions) add(crd any, kind identity) {
	// In a native test, a kind from FromMarkers has none.
	if definition, ok := crd.(Map); ok && definition == nil {
		return
	}
	if !slices.ContainsFunc(d.crds, func(other any) bool { return reflect.DeepEqual(crd, other) }) {
		d.crds, d.kinds = append(d.crds, crd), append(d.kinds, kind)
	}
}

// addKind moves a listed version that is already there to the end, so that the order of a plugin's CRDs holds.
func (d *definitions) addKind(kind identity, listed bool) {
	if kind.crd == nil {
		return
	}
	crd := kind.crd()
	at := slices.IndexFunc(d.kinds, func(other identity) bool { return other.oneVersion && other.sameObjects(kind) })
	if at < 0 || !kind.oneVersion {
		d.add(crd, kind)
		return
	}
	spec, added := d.crds[at].(Map)["spec"].(Map), crd["spec"].(Map)
	if !reflect.DeepEqual(spec["names"], added["names"]) || spec["scope"] != added["scope"] {
		panic(fmt.Sprintf("the versions of %s differ in Plural, ShortNames or ClusterScoped", kind.Kind))
	}
	versions, version := spec["versions"].([]Map), added["versions"].([]Map)[0]
	switch known := slices.IndexFunc(versions, func(other Map) bool { return other["name"] == version["name"] }); {
	case known < 0:
		spec["versions"] = append(versions, version)
	case !reflect.DeepEqual(versions[known], version):
		panic(fmt.Sprintf("%s %s is defined twice, differently", kind.APIVersion, kind.Kind))
	case listed:
		spec["versions"] = append(slices.Delete(versions, known, known+1), version)
	}
}

func markStorage(versions []Map, byDefault identity) {
	if !slices.ContainsFunc(versions, func(version Map) bool { return version["storage"] == true }) {
		for _, version := range versions {
			version["storage"] = byDefault.group()+"/"+version["name"].(string) == byDefault.APIVersion
		}
	}
}

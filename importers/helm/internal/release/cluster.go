package release

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"

	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

func (p *pass) discover() error {
	version, err := windlass.ServerVersion(p.ctx)
	if err != nil {
		return err
	}
	kinds, err := windlass.ServedKinds(p.ctx, "")
	if err != nil {
		return err
	}
	p.served = map[object.Kind]windlass.ServedKind{}
	for _, kind := range kinds {
		p.served[object.Kind{APIVersion: kind.APIVersion, Kind: kind.Kind}] = kind
	}
	apis := slices.Collect(maps.Keys(p.served))
	// Every real cluster lists this. `windlass render` and `test` list only the plugin's own kinds.
	if _, isReal := p.served[object.Kind{APIVersion: "v1", Kind: "Binding"}]; !isReal {
		apis = append(apis, object.AlwaysServed()...)
	}
	p.cluster = render.Cluster{
		KubeVersion: common.KubeVersion{Version: version.GitVersion, Major: fmt.Sprint(version.Major), Minor: fmt.Sprint(version.Minor)},
		APIVersions: render.APIsOf(apis),
	}
	return nil
}

// isElsewhere says whether an object is in a namespace other than the release's.
func (p *pass) isElsewhere(id object.ID) bool {
	return p.served[id.Kind].Namespaced && id.Namespace != p.parent.Namespace
}

// childrenOf gives the release's children of a declared kind, with stand-ins for the hooks that have run and are gone.
func (p *pass) childrenOf(kind object.Kind) (map[object.ID]object.Map, error) {
	if p.observed[kind] == nil {
		children, err := kindOf(kind).Children(p.ctx)
		if err != nil {
			return nil, err
		}
		if p.observed == nil {
			p.observed = map[object.Kind]map[object.ID]object.Map{}
		}
		p.observed[kind] = map[object.ID]object.Map{}
		for _, child := range children {
			p.observed[kind][p.idOf(kind, *child)] = *child
		}
	}
	return p.observed[kind], nil
}

// allChildren come in a fixed order.
func (p *pass) allChildren() (all []object.Object, _ error) {
	for _, access := range p.settings.Children {
		children, err := p.childrenOf(access.Kind)
		if err != nil {
			return nil, err
		}
		for id, child := range children {
			all = append(all, object.Object{ID: id, Body: child})
		}
	}
	slices.SortFunc(all, func(a, b object.Object) int { return cmp.Compare(a.ID.String(), b.ID.String()) })
	return all, nil
}

// read gives nil for an object that is absent. It need not be a child.
func (p *pass) read(id object.ID, isWatched bool) (object.Map, error) {
	found, err := kindOf(id.Kind).Read(p.ctx, windlass.Query{Namespace: p.namespaceOf(id), Name: id.Name, Unwatched: !isWatched})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return *found[0], nil
}

func (p *pass) namespaceOf(id object.ID) string {
	if p.served[id.Kind].Namespaced {
		return id.Namespace
	}
	return ""
}

// isManaged says whether a plugin has made or adopted an object.
func isManaged(live object.Map) bool { return object.At(live, "metadata", "labels", pluginMark) != nil }

// Package release reconciles one object as a Helm release.
package release

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

// Controller is stored on children, so it never changes.
const Controller = "release"

// Parent is a release. Its spec is the values.
type Parent = windlass.Object[json.RawMessage, Status]

// Status is what a release shows besides its conditions.
type Status struct {
	Chart           string   `json:"chart,omitempty" description:"The chart's name and version."`
	Revision        int      `json:"revision,omitempty" description:"It rises when the values or the chart change."`
	AdoptedRevision int      `json:"adoptedRevision,omitempty" description:"The revision that was taken over from Helm."`
	InstalledAt     string   `json:"installedAt,omitempty" description:"The time that the templates take for now."`
	Notes           string   `json:"notes,omitempty" description:"The chart's NOTES.txt."`
	Skipped         []string `json:"skipped,omitempty" description:"Kinds that the chart renders and the cluster lacks."`
	Seal            string   `json:"seal,omitempty" description:"Shows that the release's own Secret has not been edited."`
}

// Plugin is made from the packed files.
func Plugin(struct{}) (windlass.Plugin, error) {
	settings := new(bundle.Settings)
	text, err := windlass.PackedBytes(bundle.SettingsFile)
	if err == nil {
		err = json.Unmarshal(text, settings)
	}
	if err != nil {
		return windlass.Plugin{}, fmt.Errorf("no chart is packed into this engine: %w", err)
	}
	handle := func(phase func(*pass) (*windlass.Response, error)) windlass.Handler[Parent] {
		return func(ctx *windlass.Context, parent *Parent) (*windlass.Response, error) {
			return phase(&pass{ctx: ctx, settings: settings, parent: parent})
		}
	}
	controller := windlass.Controller[Parent]{
		Name:      Controller,
		Parent:    windlass.KindOf[Parent](settings.Parent.APIVersion, settings.Parent.Kind),
		Reconcile: handle((*pass).reconcile),
		Finalizer: true,
		On:        map[windlass.Phase]windlass.Handler[Parent]{windlass.Deleting: handle((*pass).tearDown)},
		// Each render has a large heap of its own.
		Concurrency: 2,
	}
	for _, access := range settings.Children {
		controller.Children = append(controller.Children, declare(access).Fields(childFields(access.Kind)...))
	}
	for _, access := range settings.Reads {
		if kind := declare(access); access.List {
			controller.Reads = append(controller.Reads, kind)
		} else {
			controller.Reads = append(controller.Reads, kind.GetOnly())
		}
	}
	return windlass.Plugin{
		Name: settings.Name, Version: settings.Version, Description: settings.Description,
		CRDs: []any{packedCRD{}}, Controllers: windlass.Controllers{controller},
	}, nil
}

func kindOf(kind object.Kind) windlass.Kind[object.Map] {
	return windlass.KindOf[object.Map](kind.APIVersion, kind.Kind)
}

func declare(access *bundle.Access) windlass.Kind[object.Map] {
	kind := kindOf(access.Kind)
	if access.Optional {
		kind = kind.Optional()
	}
	if access.AnyNamespace {
		kind = kind.AnyNamespace()
	}
	return kind
}

// childFields are all that a pass needs to see of its children.
func childFields(kind object.Kind) (pointers []string) {
	for _, name := range []string{"helm.sh/hook", "helm.sh/hook-delete-policy", resourcePolicy, keptForHelmMark, retainedMark, cleanedUpMark} {
		pointers = append(pointers, "/metadata/annotations/"+strings.ReplaceAll(name, "/", "~1"))
	}
	if kind == object.Secret {
		return append(pointers, "/data")
	} else if isRun(kind) {
		return append(pointers, "/status/conditions", "/status/phase")
	}
	return pointers
}

// packedCRD is read only for the manifest, not at every pass.
type packedCRD struct{}

func (packedCRD) MarshalJSON() ([]byte, error) { return windlass.PackedBytes(bundle.CRDFile) }

// The host's marks.
const (
	pluginMark    = "windlass.dev/plugin"
	ownerMark     = "windlass.dev/owner"
	retainedMark  = "windlass.dev/retain"
	cleanedUpMark = "windlass.dev/cleaned-up"
)

// pass is one call for one release.
type pass struct {
	ctx      *windlass.Context
	settings *bundle.Settings
	parent   *Parent

	cluster render.Cluster
	served  map[object.Kind]windlass.ServedKind
	// observed holds the children of the kinds that have been asked for.
	observed map[object.Kind]map[object.ID]object.Map
}

// reconcile returns every child or an error, and so never prunes after a render that failed.
func (p *pass) reconcile() (*windlass.Response, error) {
	state, err := p.loadState()
	if err != nil {
		return nil, err
	}
	if err := p.bringUpToDate(state); err != nil {
		return nil, err
	}
	children, err := p.children(state)
	if err != nil {
		return nil, err
	}
	status := Status{
		Chart: p.settings.Name + "-" + p.settings.Version, Revision: state.Revision, AdoptedRevision: state.AdoptedRevision,
		Notes: state.rendering.Notes, Seal: state.seal(), InstalledAt: state.Chance.Time.Format(time.RFC3339Nano),
	}
	response, err := p.respond(append(children, listed{p.stateID(), p.stateChild(state)}))
	if err != nil {
		return nil, err
	}
	for _, item := range state.rendering.Items {
		if item.HookBody != nil && (isRun(item.ID.Kind) || item.Hook.Has("post-install", "post-upgrade") || item.Hook.IsFor("delete")) {
			message := fmt.Sprintf("%s %s is both a hook and an ordinary object, and the hook's content is not used", item.ID.Kind.Kind, item.ID.Name)
			response.Event(windlass.Event{Warning: true, Reason: "HookIgnored", Message: message})
		}
	}
	for _, kind := range p.unserved(state.rendering) {
		if access := p.settings.Children.Find(kind); access == nil || access.FromChart {
			message := fmt.Sprintf("the cluster lacks %s, whose CRD is the chart's; apply the CRDs that the import wrote", kind)
			response.Outcome(windlass.Waiting("KindNotServed", message))
		} else {
			status.Skipped = append(status.Skipped, kind.String())
			response.Event(windlass.Event{Warning: true, Reason: "KindSkipped", Message: "the cluster lacks " + kind.String()})
		}
	}
	if due := state.rendering.RenewAt; !due.IsZero() {
		response.RequeueAfter(due.Sub(p.ctx.Now))
	}
	return response.Status(status), nil
}

// unserved lists the kinds that the chart renders or defines, and the cluster lacks.
func (p *pass) unserved(rendering *rendering) (kinds []object.Kind) {
	wanted := slices.Clone(rendering.Defined)
	for _, item := range rendering.Items {
		if item.Body != nil && !item.Hook.IsFor("delete") {
			wanted = append(wanted, item.ID.Kind)
		}
	}
	for _, kind := range wanted {
		if _, isServed := p.served[kind]; !isServed && !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

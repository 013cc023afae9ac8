package release

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"text/template"
	"time"

	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

// log is the host's. Helm's own lines are dropped, since they quote values.
var log = slog.Default()

func init() { slog.SetDefault(slog.New(slog.DiscardHandler)) }

// rendering is what the templates gave, with all that they read.
type rendering struct {
	// Inputs is a digest of the chart, the values, the memory and the cluster's version.
	Inputs   string          `json:"inputs"`
	Revision int             `json:"revision"`
	APIs     map[string]bool `json:"apis,omitempty"`
	Lookups  []answered      `json:"lookups,omitempty"`
	RenewAt  time.Time       `json:"renewAt,omitzero"`

	Items []item `json:"items"`
	// Defined are the kinds of the CRDs among the templates, which cannot be children.
	Defined []object.Kind `json:"defined,omitempty"`
	Notes   string        `json:"notes,omitempty"`
}

func (p *pass) source() string { return object.Digest(p.settings.ChartDigest, p.parent.Spec) }

func (p *pass) inputs(s *state) string {
	var apis render.APIVersions
	if p.settings.ListsAPIs || render.ListsAPIs(p.parent.Spec) {
		apis = p.cluster.APIVersions
	}
	return object.Digest(p.settings, p.parent.Spec, p.parent.Namespace, p.parent.Name, s.memory, p.cluster.KubeVersion, apis)
}

// bringUpToDate renders the templates unless nothing that they read has changed.
func (p *pass) bringUpToDate(s *state) error {
	if err := p.followTakeOver(s); err != nil {
		return err
	}
	if isCurrent, err := p.isCurrent(s); isCurrent || err != nil {
		return err
	}
	if err := p.advanceRevision(s); err != nil {
		return err
	}
	log.Info("rendering the chart", "revision", s.Revision)
	before := s.memory
	before.Chance.Draws = slices.Clone(before.Chance.Draws)
	rendered, err := p.render(s, true)
	if _, isRefusal := errors.AsType[*render.Refusal](err); isRefusal && s.foundOwn {
		// The chart may object to finding what this very revision made.
		s.memory = before
		if second, failure := p.render(s, false); failure == nil {
			rendered, err = second, nil
		}
	}
	if err != nil {
		return problemOf(err)
	}
	return s.store(rendered)
}

func (p *pass) isCurrent(s *state) (bool, error) {
	last := s.rendering
	if last == nil || !s.isSealed || last.Inputs != p.inputs(s) || !last.RenewAt.IsZero() && !p.ctx.Now.Before(last.RenewAt) {
		return false, nil
	}
	for api, had := range last.APIs {
		if p.cluster.APIVersions.Has(api) != had {
			return false, nil
		}
	}
	for _, lookup := range last.Lookups {
		if found, err := p.answer(s, lookup.Query, true); err != nil || digestOf(found) != lookup.Digest {
			return false, err
		}
	}
	return true, nil
}

// advanceRevision leaves an install at revision 1 until its hooks have succeeded, or an upgrade would skip them.
func (p *pass) advanceRevision(s *state) error {
	if s.Source != "" && s.Source != p.source() {
		isInstalled := s.Revision > 1 || s.rendering == nil
		if !isInstalled {
			var err error
			if isInstalled, err = p.hooksHaveRun(s, s.rendering.Items); err != nil {
				return err
			}
		}
		if isInstalled {
			s.Revision++
		}
	}
	s.Source = p.source()
	return nil
}

func problemOf(err error) error {
	if problem, ok := errors.AsType[*windlass.Problem](err); ok {
		return problem
	} else if refusal, ok := errors.AsType[*render.Refusal](err); ok {
		return windlass.Stalled(refusal.Reason, refusal.Message)
	}
	return windlass.Stalled("RenderFailed", err.Error())
}

// renderer runs one chart with one set of values, as often as it takes.
type renderer struct {
	*pass
	state   *state
	job     *render.Job
	lookups *lookups
	notes   string
	renewAt time.Time
	// renamedFromHelm are Helm's objects in whose place the chart may now render others, with new random names.
	renamedFromHelm []object.Object
}

func (p *pass) render(s *state, heedsEdits bool) (*rendering, error) {
	job, err := p.prepare()
	if err != nil {
		return nil, err
	}
	r := &renderer{pass: p, state: s, job: job, lookups: p.newLookups(s, heedsEdits)}
	render.AskedAPIs = map[string]bool{}
	s.Chance.DropExpiring(p.ctx.Now)
	first := r.objects
	if s.isNew {
		first = r.inherit
	}
	objects, err := first()
	if err != nil {
		s.foundOwn = len(r.lookups.foundChildren) > 0
		return nil, err
	}
	notes := r.notes
	seeds, err := r.seeds(objects)
	if err != nil {
		return nil, err
	}
	objects = append(objects, seeds...)
	randomNames := s.Chance.RandomNames(objects)
	if err := r.keepTakenOver(objects); err != nil {
		return nil, err
	}

	rendered := &rendering{APIs: render.AskedAPIs, Revision: s.Revision, RenewAt: r.renewAt}
	if err := p.itemise(rendered, objects, seeds); err != nil {
		return nil, err
	}
	if err := r.checkNoneIsLeftOut(rendered.Items, randomNames); err != nil {
		return nil, err
	}
	rendered.Lookups = r.lookups.record(rendered)
	rendered.Notes, s.secretNotes = r.showNotes(notes, objects)
	rendered.Inputs = p.inputs(s)
	return rendered, nil
}

func (p *pass) prepare() (*render.Job, error) {
	if err := chartutil.ValidateReleaseName(p.parent.Name); err != nil {
		return nil, windlass.Stalled("InvalidName", "a release's name is at most 53 lower-case letters, digits, '-' and '.'")
	}
	packed, err := windlass.PackedBytes(bundle.ChartFile)
	if err != nil {
		return nil, err
	}
	chart, err := bundle.LoadChart(packed)
	if err != nil {
		return nil, err
	}
	version := p.cluster.KubeVersion.Version
	if needed := chart.Metadata.KubeVersion; needed != "" && !isCompatible(needed, version) {
		return nil, windlass.Stalled("ChartRefused", fmt.Sprintf("the chart requires Kubernetes %s, and this is %s", needed, version))
	}
	// Numbers become floats, as they do in a file of values.
	values := object.Map{}
	if len(p.parent.Spec) > 0 {
		if err := json.Unmarshal(p.parent.Spec, &values); err != nil {
			return nil, windlass.Stalled("InvalidValues", "the spec is not an object")
		}
	}
	return render.Prepare(chart, values, p.cluster)
}

// isCompatible overlooks a provider's suffix, such as -gke.1, which would make a version a pre-release.
func isCompatible(needed, version string) bool {
	plain, _, _ := strings.Cut(version, "-")
	return chartutil.IsCompatibleRange(needed, version) || chartutil.IsCompatibleRange(needed, plain)
}

func (r *renderer) run(revision int, funcs template.FuncMap) (*render.Output, error) {
	funcs = maps.Clone(funcs)
	funcs["lookup"] = r.lookups.lookup
	output, err := r.job.Render(render.Release{Name: r.parent.Name, Namespace: r.parent.Namespace, Revision: revision}, funcs)
	// Helm keeps only an error's text.
	if r.lookups.failure != nil {
		return nil, r.lookups.failure
	}
	return output, err
}

// objects renders with the release's own random values.
func (r *renderer) objects() ([]object.Object, error) {
	objects, err := r.state.Chance.Render(r.settings.Lines, func(funcs template.FuncMap) ([]object.Object, error) {
		output, err := r.run(r.state.Revision, funcs)
		if err != nil {
			return nil, err
		}
		r.notes = output.Notes
		return output.Objects, nil
	})
	if due := r.state.Chance.NextRenewal(); !due.IsZero() && (r.renewAt.IsZero() || due.Before(r.renewAt)) {
		r.renewAt = due
	}
	return objects, err
}

// seeds are the children that a chart renders only while `lookup` does not find them. They must not go for existing.
func (r *renderer) seeds(objects []object.Object) ([]object.Object, error) {
	dropped := maps.Clone(r.lookups.foundChildren)
	for _, o := range objects {
		delete(dropped, o.ID)
	}
	if len(dropped) == 0 {
		return nil, nil
	}
	r.lookups.hidden = dropped
	defer func() { r.lookups.hidden = nil }()
	others, err := r.objects()
	// The chart insists on finding it, and so does not make it.
	if err != nil && r.lookups.failure == nil {
		return nil, nil
	}
	return slices.DeleteFunc(others, func(o object.Object) bool { return !dropped[o.ID] }), err
}

// Package scan finds out at import what a chart may render and read, and readies its templates for the engine.
package scan

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"

	"windlass.dev/helm/internal/bundle"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
)

// maxKinds is the most that a controller may declare, its parent included.
const maxKinds = 64

var (
	deleteHook  = regexp.MustCompile(`\b(pre|post)-delete\b`)
	tokenSecret = regexp.MustCompile(`type:\s*["']?kubernetes\.io/service-account-token`)
	runningHook = regexp.MustCompile(`\b(pre|post)-(install|upgrade|delete)\b`)
)

// Survey is what is known of a chart.
type Survey struct {
	Settings bundle.Settings
	// CRDs are those in the crds folders, and then those that the trial rendered.
	CRDs []object.Map
	// Namespaces are those that the chart names, besides a release's own.
	Namespaces []string
	// MakesKeys says that a render may generate RSA keys, which takes seconds each.
	MakesKeys bool
	// MakesTokens says that it may render a ServiceAccount's token, which needs a grant of its own.
	MakesTokens bool

	definitions map[string]string
	defined     []object.Kind
	unresolved  map[string]bool
}

type member struct {
	chart   *chart.Chart
	sources []*source
}

// Of surveys a chart and all its subcharts, and puts the engine's marks in their templates.
func Of(root *chart.Chart) (*Survey, error) {
	s := &Survey{definitions: map[string]string{}, unresolved: map[string]bool{}}
	members, err := s.read(root)
	if err != nil {
		return nil, err
	}
	// The release's own Secret, and Helm's record of a release to take over.
	s.addChild(object.Secret, true)
	s.addRead(object.Secret, true, true)
	for _, m := range members {
		for i, file := range m.sources {
			find := finder{s, file.text, m.chart.Values}
			if find.findLookups(file); file.mayMakeChildren() {
				find.findChildren()
			}
			marked, lines := file.marked()
			m.chart.Templates[i].Data, s.Settings.Lines = []byte(marked), append(s.Settings.Lines, lines...)
			s.note([]byte(file.text))
		}
		for _, file := range m.chart.Files {
			if m.includes(file) {
				finder{s, string(file.Data), m.chart.Values}.findChildren()
				s.note(file.Data)
			}
		}
		s.note(fmt.Append(nil, m.chart.Values))
	}
	slices.Sort(s.Settings.Lines)
	s.Settings.Lines = slices.Compact(s.Settings.Lines)
	return s, nil
}

func (s *Survey) read(c *chart.Chart) ([]member, error) {
	own := member{chart: c}
	for _, file := range c.Templates {
		parsed, err := parseSource(path.Join(c.ChartFullPath(), file.Name), string(file.Data))
		if err != nil {
			return nil, err
		}
		own.sources = append(own.sources, parsed)
		for name, tree := range parsed.trees {
			s.definitions[name] += tree.Root.String()
		}
	}
	for _, file := range c.Files {
		if strings.HasPrefix(file.Name, "crds/") && isManifest(file) {
			objects, err := render.Documents(string(file.Data), render.Release{})
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", c.ChartFullPath(), file.Name, err)
			}
			for _, o := range objects {
				s.addCRD(o.Body)
			}
		}
	}
	members := []member{own}
	for _, subchart := range bundle.Subcharts(c) {
		more, err := s.read(subchart)
		if err != nil {
			return nil, err
		}
		members = append(members, more...)
	}
	return members, nil
}

// mayMakeChildren is false for the notes, and for a test whose annotation is not written out.
func (s *source) mayMakeChildren() bool {
	isTest := strings.Contains(s.name, "/tests/") && strings.Contains(s.text, "helm.sh/hook") && !runningHook.MatchString(s.text)
	return !isTest && !strings.HasSuffix(s.name, "NOTES.txt")
}

func isManifest(file *common.File) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file.Name)))
}

// includes says whether a template seems to read a manifest with .Files.
func (m member) includes(file *common.File) bool {
	top, _, _ := strings.Cut(file.Name, "/")
	return isManifest(file) && top != "crds" && slices.ContainsFunc(m.sources, func(s *source) bool {
		return strings.Contains(s.text, ".Files") && strings.Contains(s.text, `"`+top)
	})
}

func (s *Survey) note(text []byte) {
	s.Settings.ListsAPIs = s.Settings.ListsAPIs || render.ListsAPIs(text)
	s.Settings.HasDeleteHooks = s.Settings.HasDeleteHooks || deleteHook.Match(text)
	s.MakesTokens = s.MakesTokens || tokenSecret.Match(text)
	for _, function := range []string{"genCA", "genPrivateKey", "genSignedCert", "genSelfSignedCert"} {
		s.MakesKeys = s.MakesKeys || bytes.Contains(text, []byte(function))
	}
}

func (s *Survey) addCRD(crd object.Map) {
	name := object.Text(crd, "metadata", "name")
	s.CRDs = slices.DeleteFunc(s.CRDs, func(other object.Map) bool { return object.Text(other, "metadata", "name") == name })
	s.CRDs, s.defined = append(s.CRDs, crd), append(s.defined, render.DefinedKinds(crd)...)
}

// add keeps one version of a kind: the one that is sure, or else the newest.
func add(to *bundle.Accesses, kind object.Kind, isSure bool) *bundle.Access {
	at := slices.IndexFunc(*to, func(access *bundle.Access) bool { return access.Kind.Unversioned() == kind.Unversioned() })
	if at < 0 {
		at, *to = len(*to), append(*to, &bundle.Access{Kind: kind})
	}
	access := (*to)[at]
	if isSure || isNewer(kind, access.Kind) {
		access.Kind = kind
	}
	access.Optional = !isBuiltIn(access.Kind)
	return access
}

// addChild gives an entry that counts for nothing if the kind can never be a child.
func (s *Survey) addChild(kind object.Kind, isSure bool) *bundle.Access {
	if group := kind.Group(); group == "apiextensions.k8s.io" || group == "windlass.dev" {
		return new(bundle.Access)
	}
	return add(&s.Settings.Children, kind, isSure)
}

func (s *Survey) addRead(kind object.Kind, list, isSure bool) *bundle.Access {
	access := add(&s.Settings.Reads, kind, isSure)
	access.List = access.List || list
	return access
}

// reach lets a kind go to a namespace that the chart names.
func (s *Survey) reach(access *bundle.Access, namespace string) {
	if namespace == "" || access.Kind.Kind == "" {
		return
	}
	access.AnyNamespace = true
	if !slices.Contains(s.Namespaces, namespace) {
		s.Namespaces = append(s.Namespaces, namespace)
	}
}

// Additions are what the user adds to the survey's findings.
type Additions struct {
	Children, Lookups []object.Kind
	Namespaces        []string
	// Yielded has pointers by a kind's name.
	Yielded map[string][]string
}

// Complete makes the lists of kinds final.
func (s *Survey) Complete(additions Additions) error {
	settings := &s.Settings
	for _, kind := range additions.Children {
		if s.addChild(kind, true).Kind.Kind == "" {
			return fmt.Errorf("a %s can never be a plugin's child", kind.Kind)
		}
	}
	for _, kind := range additions.Lookups {
		s.addRead(kind, true, true)
	}
	for _, namespace := range additions.Namespaces {
		for _, access := range slices.Concat(settings.Children, settings.Reads) {
			s.reach(access, namespace)
		}
	}
	for _, child := range settings.Children {
		child.FromChart, child.Yielded = slices.Contains(s.defined, child.Kind), additions.Yielded[child.Kind.Kind]
	}
	for name := range additions.Yielded {
		if !slices.ContainsFunc(settings.Children, func(child *bundle.Access) bool { return child.Kind.Kind == name }) {
			return fmt.Errorf("--yield names %s, which is not among the chart's kinds", name)
		}
	}
	room := func() int { return maxKinds - 1 - len(settings.Children) - len(settings.Reads) }
	if room() < 0 {
		return fmt.Errorf("it renders and looks up %d kinds, and a plugin may have %d", maxKinds-1-room(), maxKinds-1)
	}
	for _, accesses := range []bundle.Accesses{settings.Children, settings.Reads} {
		slices.SortFunc(accesses, func(a, b *bundle.Access) int { return strings.Compare(a.Kind.String(), b.Kind.String()) })
	}
	var holders []object.Kind
	for _, name := range likelyHolders {
		holders = append(holders, builtIn[name])
	}
	for _, child := range settings.Children {
		if child.Optional && !seemsClusterScoped(child.Kind) {
			holders = append(holders, child.Kind)
		}
	}
	for _, kind := range holders {
		if settings.Children.Find(kind) != nil && room() > 0 {
			s.addRead(kind, false, false)
		}
	}
	return nil
}

// Unresolved lists the kinds whose apiVersion could not be made out.
func (s *Survey) Unresolved() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.unresolved)), func(name string) bool {
		return slices.ContainsFunc(slices.Concat(s.Settings.Children, s.Settings.Reads), func(access *bundle.Access) bool { return access.Kind.Kind == name })
	})
}

// ClusterScoped lists the kinds that seem to be, though the chart has no CRD that says so.
func (s *Survey) ClusterScoped() []object.Kind {
	kinds := []object.Kind{}
	for _, access := range slices.Concat(s.Settings.Children, s.Settings.Reads) {
		if seemsClusterScoped(access.Kind) && !slices.Contains(s.defined, access.Kind) {
			kinds = append(kinds, access.Kind)
		}
	}
	return kinds
}

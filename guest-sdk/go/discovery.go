package windlass

import "slices"

// Version is the API server's version.
type Version struct {
	Major int `json:"major"`
	Minor int `json:"minor"`
	// GitVersion is such as "v1.34.1".
	GitVersion string `json:"gitVersion"`
}

// ServedKind is a kind that the API server serves.
type ServedKind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Plural     string `json:"plural"`
	Namespaced bool   `json:"namespaced"`
}

// ServerVersion returns the API server's version. The parent runs again when it changes.
func ServerVersion(ctx *Context) (version Version, err error) {
	text, problem := serverVersion(ctx)
	if problem != nil {
		return version, Retry(problem.Reason, problem.Message)
	}
	err = decode(text, &version)
	return version, err
}

// ServedKinds returns the kinds of one apiVersion, or with "" all kinds. The parent runs again when they change.
func ServedKinds(ctx *Context, apiVersion string) ([]ServedKind, error) {
	found, err := parseAll[ServedKind](servedKinds(ctx, apiVersion))
	kinds := make([]ServedKind, len(found))
	for i, kind := range found {
		kinds[i] = *kind
	}
	return kinds, err
}

// Serves says whether the cluster has a kind. It asks about this apiVersion alone.
func Serves(ctx *Context, apiVersion, kind string) (bool, error) {
	kinds, err := ServedKinds(ctx, apiVersion)
	return slices.ContainsFunc(kinds, func(k ServedKind) bool { return k.APIVersion == apiVersion && k.Kind == kind }), err
}

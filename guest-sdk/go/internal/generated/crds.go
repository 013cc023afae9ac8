// Package generated holds what controller-gen makes of a project's kubebuilder markers.
// `windlass build` compiles another file in place of this one.
package generated

// CRDs has a pair for each kind in each version: "APIVERSION KIND", and its CRD in JSON.
var CRDs = [][2]string{}

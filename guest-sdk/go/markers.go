package windlass

import (
	"fmt"
	"reflect"

	"windlass.dev/windlass/internal/generated"
)

// FromMarkers defines the kind T, a struct that embeds metav1.TypeMeta and metav1.ObjectMeta. `windlass build` makes
// its CRD from kubebuilder's markers, so a [Fake]'s manifest lacks it. The caller's package must import T's.
func FromMarkers[T any](apiVersion string) Kind[T] {
	name := reflect.TypeFor[T]().Name()
	kind := KindOf[T](apiVersion, name)
	kind.access.crd = func() Map { return generatedCRD(apiVersion, name) }
	return kind
}

func generatedCRD(apiVersion, kind string) Map {
	for _, crd := range generated.CRDs {
		if crd[0] == apiVersion+" "+kind {
			return mapOf(crd[1])
		}
	}
	if native && len(generated.CRDs) == 0 {
		return nil
	}
	panic(fmt.Sprintf("no markers define %s in %s: its package needs a +groupName marker, and the version as its name or +versionName", kind, apiVersion))
}

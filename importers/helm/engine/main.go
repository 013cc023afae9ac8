// The plugin that every imported chart shares. What differs between charts is packed into it.
package main

import (
	"runtime/debug"

	"windlass.dev/helm/internal/release"
	"windlass.dev/windlass"
)

func init() {
	// An instance lasts for one call, and most calls end before they have this much garbage.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(release.SoftMemoryLimit)
	windlass.Register(windlass.Configured(release.Plugin))
}

func main() {}

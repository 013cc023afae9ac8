// The plugin that every imported chart shares. What differs between charts is packed into it.
package main

import (
	"runtime/debug"

	"windlass.dev/helm/internal/release"
	"windlass.dev/windlass"
)

func init() {
	// An instance lasts for one call, so garbage is cheap until it nears the 512 MiB that an import allows.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(320 << 20)
	windlass.Register(windlass.Configured(release.Plugin))
}

func main() {}

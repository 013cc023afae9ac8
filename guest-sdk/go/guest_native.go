//go:build !wasip1

package windlass

// Outside WebAssembly there is no host, and tests call the plugin through a Fake.
func export(Source) {}

//go:build withoutwebhooks

package main

import "windlass.dev/windlass"

// The benchmarks time the controller alone, with this tag.
func init() {
	windlass.Register(windlass.Configured(func(config Config) (windlass.Plugin, error) {
		plugin, err := setup(config)
		plugin.Webhooks, plugin.Conversions = nil, nil
		return plugin, err
	}))
}

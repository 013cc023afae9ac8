// Package scheme gives Helm its default capabilities, in whose place the engine has discovery.
package scheme

import "fmt"

type empty struct{}

// Scheme knows no kinds.
var Scheme empty

func (empty) PrioritizedVersionsAllGroups() []fmt.Stringer { return nil }

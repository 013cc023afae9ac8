package render

import (
	"fmt"
	"runtime"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// StepMark is called at the start of each loop's body and each named template. The importer puts it there.
const StepMark = "windlassStep"

const (
	maxSteps = 1_000_000
	// maxFrames is about a hundred nested includes, and fits in the sandbox's stack.
	maxFrames = 2000
)

// limits stop a template that never ends, with a better message than the sandbox has, and at the same point each time.
type limits struct {
	steps    int
	exceeded error
}

func (l *limits) funcs() template.FuncMap {
	untilStep := sprig.GenericFuncMap()["untilStep"].(func(int, int, int) []int)
	limited := func(start, stop, step int) ([]int, error) {
		if step != 0 && (stop-start)/step > maxSteps {
			return nil, fmt.Errorf("it may count to at most %d", maxSteps)
		}
		return untilStep(start, stop, step), nil
	}
	return template.FuncMap{
		StepMark:    l.step,
		"untilStep": limited,
		"until":     func(count int) ([]int, error) { return limited(0, count, max(min(count, 1), -1)) },
	}
}

func (l *limits) step(place string) (string, error) {
	l.steps++
	if l.steps > maxSteps {
		l.exceeded = fmt.Errorf("the template at %s does not end: the chart has taken %d turns of loops and includes", place, maxSteps)
	} else if l.steps%16 == 0 && runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		l.exceeded = fmt.Errorf("the template at %s does not end: it keeps including itself", place)
	}
	return "", l.exceeded
}

// explain leaves out the chain of includes that led there.
func (l *limits) explain(err error) error {
	if l.exceeded != nil {
		return l.exceeded
	}
	return err
}

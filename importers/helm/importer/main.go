// The native half of `windlass import helm`. Its argument is a request, and it prints a report or an error, as JSON.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/metrics"
	"syscall"
	"time"

	"windlass.dev/helm/internal/importer"
)

const (
	maxTime   = 20 * time.Second
	maxMemory = 512 << 20
)

func main() {
	var request importer.Request
	if len(os.Args) != 2 || json.Unmarshal([]byte(os.Args[1]), &request) != nil {
		finish(nil, errors.New("this program is run by `windlass import helm`"))
	}
	go func() { finish(nil, watch()) }()
	finish(importer.Import(request))
}

// watch returns when the import has taken too much, as archives within archives and endless templates do.
func watch() error {
	memory := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	for ; ; time.Sleep(10 * time.Millisecond) {
		var usage syscall.Rusage
		if metrics.Read(memory); memory[0].Value.Uint64() > maxMemory {
			return fmt.Errorf("it takes more than %d MiB to read and render; it is too large, or a template does not end", maxMemory>>20)
		} else if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil && time.Duration(usage.Utime.Nano()) > maxTime {
			return fmt.Errorf("it takes more than %s to read and render; a template does not end", maxTime)
		}
	}
}

func finish(report *importer.Report, err error) {
	answer := map[string]any{"Ok": report}
	if err != nil {
		answer = map[string]any{"Err": err.Error()}
	}
	if json.NewEncoder(os.Stdout).Encode(answer) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

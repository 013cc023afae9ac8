//go:build wasip1

package abi

import (
	"strings"
	"unsafe"

	"windlass.dev/windlass/internal/wire"
)

// Guest answers the host's calls.
var Guest wire.Guest

//go:wasmexport windlass:plugin/reconciler@1.0.0#describe
func describe(configAt, configLength uint32) uint32 {
	resume()
	config := liftString([]uint32{configAt, configLength})
	release()
	return lowerDocument(Guest.Describe(config))
}

// lowerDocument lowers a result<json, problem>.
func lowerDocument(document string, problem *wire.Problem) uint32 {
	if problem != nil {
		return lowerProblem(record{1}, *problem).address()
	}
	return record{0}.text(document).word(0).word(0).address()
}

//go:wasmexport windlass:plugin/reconciler@1.0.0#reconcile
func reconcile(nameAt, nameLength, phase, parentAt, parentLength, configAt, configLength uint32, nowMs int64) uint32 {
	resume()
	request := wire.Request{
		Controller: liftString([]uint32{nameAt, nameLength}),
		Phase:      phase,
		Parent:     liftString([]uint32{parentAt, parentLength}),
		Config:     liftString([]uint32{configAt, configLength}),
		NowMs:      nowMs,
	}
	release()
	response := Guest.Reconcile(request, host{})

	r := lowerProblem(record{response.Outcome}, response.Problem)
	r = list(r.flag(response.Children != nil), response.Children, lowerChild)
	r = r.optionalText(response.Status)
	r = list(r, response.Writes, lowerWrite)
	r = list(r, response.Events, lowerEvent)
	r = r.flag(response.RequeueAfterMs > 0).word(response.RequeueAfterMs)
	return r.optionalText("").address()
}

// valid mends text cut in the middle of a character, which the host would otherwise trap on.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func lowerProblem(r record, problem wire.Problem) record {
	return r.text(valid(problem.Reason)).text(valid(problem.Message))
}

func lowerChild(r record, child wire.Child) record {
	r = r.text(child.Object).word(child.Update).word(uint32(child.Wave)).flag(child.Retain)
	return list(r, child.Yielded, record.text).optionalText(child.Options)
}

func lowerWrite(r record, write wire.Write) record {
	return r.optionalText(write.Target).word(write.Verb).optionalText(write.Subresource).text(write.Body)
}

func lowerEvent(r record, event wire.Event) record {
	return lowerProblem(r.flag(event.Warning), event.Problem)
}

//go:wasmimport windlass:plugin/cluster@1.0.0 children
func clusterChildren(apiVersion, kind string, result unsafe.Pointer)

//go:wasmimport windlass:plugin/cluster@1.0.0 read
func clusterRead(query string, result unsafe.Pointer)

//go:wasmimport windlass:plugin/cluster@1.0.0 rejected-writes
func clusterRejectedWrites(result unsafe.Pointer)

//go:wasmimport windlass:plugin/log@1.0.0 emit
func logEmit(level uint32, message string)

type host struct{}

func (host) Children(apiVersion, kind string) ([]string, *wire.Problem) {
	clusterChildren(apiVersion, kind, resultArea())
	return liftAnswer()
}

func (host) Read(query string) ([]string, *wire.Problem) {
	clusterRead(query, resultArea())
	return liftAnswer()
}

func (host) RejectedWrites() []string {
	defer release()
	clusterRejectedWrites(resultArea())
	return liftStrings(result.words[:], 1)
}

// Log writes one line to the host's log. Levels run from 0, debug, to 3, error.
func Log(level uint32, message string) { logEmit(level, valid(message)) }

func liftAnswer() ([]string, *wire.Problem) {
	defer release()
	if tag(0) != 0 {
		return nil, liftProblem()
	}
	return liftStrings(result.words[1:], 1), nil
}

func liftProblem() *wire.Problem {
	return &wire.Problem{Reason: liftString(result.words[1:]), Message: liftString(result.words[3:])}
}

// tag is the discriminant at a word of the result. The rest of that word is padding.
func tag(word int) uint8 { return uint8(result.words[word]) }

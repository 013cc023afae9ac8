//go:build wasip1

package abi

import (
	"bytes"
	"unsafe"

	"windlass.dev/windlass/internal/wire"
)

//go:wasmimport windlass:plugin/discovery@1.1.0 server-version
func discoveryServerVersion(result unsafe.Pointer)

//go:wasmimport windlass:plugin/discovery@1.1.0 kinds
func discoveryKinds(apiVersion string, result unsafe.Pointer)

//go:wasmimport windlass:plugin/packed@1.1.0 paths
func packedPaths(result unsafe.Pointer)

//go:wasmimport windlass:plugin/packed@1.1.0 read
func packedRead(path string, result unsafe.Pointer)

//go:wasmimport windlass:plugin/certificates@1.1.0 renew
func certificatesRenew(request string, result unsafe.Pointer)

// ServerVersion returns the API server's version.
func ServerVersion() (string, *wire.Problem) {
	discoveryServerVersion(resultArea())
	return liftDocument()
}

// Kinds returns the kinds of one apiVersion, or of all.
func Kinds(apiVersion string) ([]string, *wire.Problem) {
	discoveryKinds(valid(apiVersion), resultArea())
	return liftAnswer()
}

// PackedPaths lists the packed files.
func PackedPaths() []string {
	defer release()
	packedPaths(resultArea())
	return liftStrings(result.words[:], 1)
}

// ReadPacked returns a packed file, if there is one at path.
func ReadPacked(path string) ([]byte, bool) {
	defer release()
	packedRead(valid(path), resultArea())
	if tag(0) == 0 {
		return nil, false
	}
	return bytes.Clone(unsafe.Slice((*byte)(pointer(result.words[1])), result.words[2])), true
}

// Renew returns the data that a TLS Secret should have.
func Renew(request string) (string, *wire.Problem) {
	certificatesRenew(request, resultArea())
	return liftDocument()
}

func liftDocument() (string, *wire.Problem) {
	defer release()
	if tag(0) != 0 {
		return "", liftProblem()
	}
	return liftString(result.words[1:]), nil
}

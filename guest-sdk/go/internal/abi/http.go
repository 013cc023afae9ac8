//go:build wasip1

package abi

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"windlass.dev/windlass/internal/wire"
)

// The cases of wasi:http's `method`, and of its `error-code`, in order.
var (
	methods    = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}
	errorCodes = []string{
		"DNS-timeout", "DNS-error", "destination-not-found", "destination-unavailable", "destination-IP-prohibited",
		"destination-IP-unroutable", "connection-refused", "connection-terminated", "connection-timeout",
		"connection-read-timeout", "connection-write-timeout", "connection-limit-reached", "TLS-protocol-error",
		"TLS-certificate-error", "TLS-alert-received", "HTTP-request-denied", "HTTP-request-length-required",
		"HTTP-request-body-size", "HTTP-request-method-invalid", "HTTP-request-URI-invalid",
		"HTTP-request-URI-too-long", "HTTP-request-header-section-size", "HTTP-request-header-size",
		"HTTP-request-trailer-section-size", "HTTP-request-trailer-size", "HTTP-response-incomplete",
		"HTTP-response-header-section-size", "HTTP-response-header-size", "HTTP-response-body-size",
		"HTTP-response-trailer-section-size", "HTTP-response-trailer-size", "HTTP-response-transfer-coding",
		"HTTP-response-content-coding", "HTTP-response-timeout", "HTTP-upgrade-failed", "HTTP-protocol-error",
		"loop-detected", "configuration-error", "internal-error",
	}
)

// maxWrite is the most that one blocking write may carry.
const maxWrite = 4096

// Fetch sends one request and reads the whole response.
func (host) Fetch(request wire.HTTPRequest) (wire.HTTPResponse, error) {
	defer release()
	outgoing, err := newRequest(request)
	if err != nil {
		return wire.HTTPResponse{}, err
	}
	requestBody(outgoing, resultArea())
	body := result.words[1]
	handle(outgoing, 0, 0, resultArea())
	if tag(0) != 0 {
		return wire.HTTPResponse{}, liftErrorCode(2)
	}
	future := result.words[2]
	defer dropFuture(future)
	send(body, request.Body)

	ready := subscribe(future)
	block(ready)
	dropPollable(ready)
	futureGet(future, resultArea())
	if tag(4) != 0 {
		return wire.HTTPResponse{}, liftErrorCode(6)
	}
	return receive(result.words[6])
}

func newRequest(request wire.HTTPRequest) (uint32, error) {
	entries := list(nil, request.Headers, func(r record, h [2]string) record { return r.text(h[0]).text(h[1]) })
	fieldsFromList(entries[0], entries[1], resultArea())
	if tag(0) != 0 {
		return 0, errors.New("a header is malformed or forbidden")
	}
	outgoing := newOutgoingRequest(result.words[1])
	method, scheme := slices.Index(methods, request.Method), slices.Index([]string{"http", "https"}, request.Scheme)
	if method < 0 {
		method = len(methods)
	}
	if scheme < 0 || setScheme(outgoing, 1, uint32(scheme), "") != 0 ||
		setMethod(outgoing, uint32(method), request.Method) != 0 ||
		setAuthority(outgoing, 1, request.Authority) != 0 || setPathWithQuery(outgoing, 1, request.Path) != 0 {
		return 0, errors.New("the method or the URL is malformed")
	}
	return outgoing, nil
}

// send reports no failure, because the response then says what went wrong.
func send(body uint32, contents string) {
	bodyWrite(body, resultArea())
	stream := result.words[1]
	for start := 0; start < len(contents) && tag(0) == 0; start += maxWrite {
		blockingWriteAndFlush(stream, contents[start:min(start+maxWrite, len(contents))], resultArea())
	}
	dropOutputStream(stream)
	bodyFinish(body, 0, 0, resultArea())
}

func receive(incoming uint32) (wire.HTTPResponse, error) {
	defer dropResponse(incoming)
	response := wire.HTTPResponse{Status: int(responseStatus(incoming))}
	headers := responseHeaders(incoming)
	fieldsEntries(headers, resultArea())
	for header := range slices.Chunk(liftStrings(result.words[:], 2), 2) {
		response.Headers = append(response.Headers, [2]string(header))
	}
	dropFields(headers)

	consume(incoming, resultArea())
	body := result.words[1]
	defer dropIncomingBody(body)
	bodyStream(body, resultArea())
	stream := result.words[1]
	defer dropInputStream(stream)
	for blockingRead(stream, pageSize, resultArea()); tag(0) == 0; blockingRead(stream, pageSize, resultArea()) {
		response.Body = append(response.Body, liftString(result.words[1:])...)
		release()
	}
	if closed := tag(1) == 1; !closed {
		return wire.HTTPResponse{}, errors.New("the response was cut short or is too large")
	}
	return response, nil
}

func liftErrorCode(word int) error {
	code := errorCodes[tag(word)]
	if code == "internal-error" && tag(word+2) == 1 {
		return fmt.Errorf("%s: %s", code, liftString(result.words[word+3:]))
	}
	return errors.New(code)
}

//go:wasmimport wasi:http/outgoing-handler@0.2.12 handle
func handle(request, hasOptions, options uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [static]fields.from-list
func fieldsFromList(entries, count uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [method]fields.entries
func fieldsEntries(fields uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [constructor]outgoing-request
func newOutgoingRequest(headers uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-method
func setMethod(request, method uint32, other string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-scheme
func setScheme(request, isSome, scheme uint32, other string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-authority
func setAuthority(request, isSome uint32, authority string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.set-path-with-query
func setPathWithQuery(request, isSome uint32, path string) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-request.body
func requestBody(request uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [method]outgoing-body.write
func bodyWrite(body uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [static]outgoing-body.finish
func bodyFinish(body, hasTrailers, trailers uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [method]future-incoming-response.subscribe
func subscribe(future uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]future-incoming-response.get
func futureGet(future uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.status
func responseStatus(response uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.headers
func responseHeaders(response uint32) uint32

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-response.consume
func consume(response uint32, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [method]incoming-body.stream
func bodyStream(body uint32, result unsafe.Pointer)

//go:wasmimport wasi:io/poll@0.2.12 [method]pollable.block
func block(pollable uint32)

//go:wasmimport wasi:io/streams@0.2.12 [method]input-stream.blocking-read
func blockingRead(stream uint32, length uint64, result unsafe.Pointer)

//go:wasmimport wasi:io/streams@0.2.12 [method]output-stream.blocking-write-and-flush
func blockingWriteAndFlush(stream uint32, contents string, result unsafe.Pointer)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]fields
func dropFields(fields uint32)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]future-incoming-response
func dropFuture(future uint32)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]incoming-response
func dropResponse(response uint32)

//go:wasmimport wasi:http/types@0.2.12 [resource-drop]incoming-body
func dropIncomingBody(body uint32)

//go:wasmimport wasi:io/poll@0.2.12 [resource-drop]pollable
func dropPollable(pollable uint32)

//go:wasmimport wasi:io/streams@0.2.12 [resource-drop]input-stream
func dropInputStream(stream uint32)

//go:wasmimport wasi:io/streams@0.2.12 [resource-drop]output-stream
func dropOutputStream(stream uint32)

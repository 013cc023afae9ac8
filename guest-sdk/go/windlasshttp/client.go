// Package windlasshttp offers a plugin's granted HTTP to code that wants an [http.Client].
// It is apart from package windlass because net/http adds megabytes to a plugin.
package windlasshttp

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"

	"windlass.dev/windlass"
)

// Client sends each request with [windlass.Context.Fetch].
func Client(ctx *windlass.Context) *http.Client { return &http.Client{Transport: transport{ctx}} }

type transport struct{ ctx *windlass.Context }

func (t transport) RoundTrip(request *http.Request) (_ *http.Response, err error) {
	sent := windlass.HTTPRequest{Method: request.Method, URL: request.URL.String(), Headers: map[string]string{}}
	for name, values := range request.Header {
		sent.Headers[name] = strings.Join(values, ", ")
	}
	if request.Body != nil {
		defer request.Body.Close()
		if sent.Body, err = io.ReadAll(request.Body); err != nil {
			return nil, err
		}
	}
	answer, err := t.ctx.Fetch(sent)
	if err != nil {
		return nil, err
	}
	response := &http.Response{
		StatusCode: answer.Status, Status: fmt.Sprint(answer.Status, " ", http.StatusText(answer.Status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Request: request,
		Body: io.NopCloser(bytes.NewReader(answer.Body)), ContentLength: int64(len(answer.Body)),
	}
	for name, value := range answer.Headers {
		response.Header.Set(name, value)
	}
	return response, nil
}

package windlass

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"windlass.dev/windlass/internal/wire"
)

// Context is what a [Handler] can see besides its parent. A [Kind] reads the cluster through it.
type Context struct {
	// Phase is why the plugin is called.
	Phase Phase
	// Now stands still for the whole call, as does [time.Now].
	Now time.Time

	host    wire.Host
	request wire.Request
}

// Config decodes the operator's spec.config for this plugin.
func (ctx *Context) Config(into any) error {
	if err := decode(ctx.request.Config, into); err != nil {
		return Stalled("InvalidConfig", err.Error())
	}
	return nil
}

// RejectedWrite is a write of this parent's previous pass that failed.
type RejectedWrite struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Name is the prefix, for generateName.
	Name string `json:"name"`
	Verb Verb   `json:"verb"`
	// Reason is the API server's, such as Invalid, Forbidden or AlreadyExists.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// RejectedWrites returns the previous pass's failed writes. The parent runs again when the list changes.
func (ctx *Context) RejectedWrites() ([]*RejectedWrite, error) {
	return parseAll[RejectedWrite](ctx.host.RejectedWrites(), nil)
}

// HTTPRequest is a request to an origin that the operator granted, or to a child. The method defaults to GET.
type HTTPRequest struct {
	Method, URL string
	Headers     map[string]string
	Body        []byte
}

// HTTPResponse is a whole response. Header names are in lower case, and repeated values are joined by commas.
type HTTPResponse struct {
	Status  int
	Headers map[string]string
	Body    []byte
}

// Fetch sends one request and follows no redirect. Any status is a response, not an error.
func (ctx *Context) Fetch(request HTTPRequest) (*HTTPResponse, error) {
	// Errors show in the parent's status, so they leave out the path and the query.
	address, err := url.Parse(request.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, Retry("HttpFailed", "the URL is not a valid http or https URL")
	}
	lowered := wire.HTTPRequest{
		Method: cmp.Or(request.Method, "GET"), Scheme: address.Scheme, Authority: address.Host,
		Path: address.RequestURI(), Body: string(request.Body),
	}
	for _, name := range slices.Sorted(maps.Keys(request.Headers)) {
		if !strings.EqualFold(name, "content-length") {
			lowered.Headers = append(lowered.Headers, [2]string{name, request.Headers[name]})
		}
	}
	if len(request.Body) > 0 {
		lowered.Headers = append(lowered.Headers, [2]string{"content-length", strconv.Itoa(len(request.Body))})
	}
	answer, err := ctx.host.Fetch(lowered)
	if err != nil {
		return nil, Retry("HttpFailed", fmt.Sprintf("%s %s://%s: %v", lowered.Method, address.Scheme, address.Host, err))
	}
	response := &HTTPResponse{Status: answer.Status, Headers: map[string]string{}, Body: answer.Body}
	for _, header := range answer.Headers {
		name, value := strings.ToLower(header[0]), header[1]
		if earlier, ok := response.Headers[name]; ok {
			value = earlier + ", " + value
		}
		response.Headers[name] = value
	}
	return response, nil
}

// Package wire holds the contract's values as they cross to the host. JSON is text here.
package wire

// Problem is a CamelCase reason and a sentence for people.
type Problem struct{ Reason, Message string }

// Request is one call of reconcile.
type Request struct {
	Controller     string
	Phase          uint32
	Parent, Config string
	NowMs          int64
}

// Response answers a Request. Nil Children and empty strings stand for the contract's `none`.
type Response struct {
	Outcome        uint32
	Problem        Problem
	Children       []Child
	Status         string
	Writes         []Write
	Events         []Event
	RequeueAfterMs uint32
}

// Child is a desired child.
type Child struct {
	Object  string
	Update  uint32
	Wave    int32
	Retain  bool
	Yielded []string
	Options string
}

// Write is a write to something that is not a child.
type Write struct {
	Target            string
	Verb              uint32
	Subresource, Body string
}

// Event is an Event on the parent.
type Event struct {
	Warning bool
	Problem
}

// HTTPRequest is a whole request.
type HTTPRequest struct {
	Method, Scheme, Authority, Path string
	Headers                         [][2]string
	Body                            string
}

// HTTPResponse is a whole response.
type HTTPResponse struct {
	Status  int
	Headers [][2]string
	Body    []byte
}

// Host is what a plugin can call.
type Host interface {
	Children(apiVersion, kind string) ([]string, *Problem)
	Read(query string) ([]string, *Problem)
	RejectedWrites() []string
	Fetch(HTTPRequest) (HTTPResponse, error)
}

// Webhook is a function of the interface `webhooks`.
type Webhook string

// The functions.
const (
	Validate Webhook = "validate"
	Default  Webhook = "default"
	Convert  Webhook = "convert"
)

// Guest is what the host calls.
type Guest interface {
	Describe(config string) (string, *Problem)
	Reconcile(Request, Host) Response
	Webhook(export Webhook, request string, host Host) (string, *Problem)
}

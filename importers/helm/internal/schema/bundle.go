package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common/util"

	"windlass.dev/helm/internal/object"
)

// fetched loads the documents that a schema refers to, as Helm does, and keeps them by URL.
type fetched map[string]any

func (f fetched) Load(url string) (any, error) {
	if strings.HasPrefix(url, "urn:") {
		return true, nil
	} else if !strings.HasPrefix(url, "http://") && !strings.HasPrefix(url, "https://") {
		return nil, errors.New("a schema may refer only to itself and to URLs")
	}
	document, err := (*util.HTTPURLLoader)(&http.Client{Timeout: 15 * time.Second}).Load(url)
	f[url] = document
	return document, err
}

// SelfContained checks a schema, and puts in it the documents that it refers to, since the engine has no network.
func SelfContained(schemaJSON []byte) ([]byte, error) {
	root, err := jsonschema.UnmarshalJSON(bytes.NewReader(schemaJSON))
	if err != nil {
		return nil, err
	}
	const location = "file:///values.schema.json"
	compiler, documents := jsonschema.NewCompiler(), fetched{}
	compiler.UseLoader(documents)
	if err := compiler.AddResource(location, root); err != nil {
		return nil, err
	}
	if _, err := compiler.Compile(location); err != nil {
		return nil, err
	}
	for url, document := range documents {
		if fields := object.Fields(document); fields != nil {
			fields["$id"] = url
			object.Set(object.Fields(root), fields, "definitions", object.Digest(url))
		}
	}
	return json.Marshal(root)
}

package release

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"windlass.dev/helm/internal/object"
)

const (
	maxNotesBytes = 32 << 10
	// minSecretBytes is the length below which a value would be found in any text.
	minSecretBytes = 4
)

// publicKeys end the names of what Secrets hold beside a password, and notes are expected to show.
var publicKeys = []string{"user", "username", "host", "hostname", "port", "database", "provider", "type"}

// showNotes gives what the status shows, and what is kept in the release's Secret instead.
func (r *renderer) showNotes(notes string, objects []object.Object) (shown string, secret []byte) {
	lowered := strings.ToLower(notes)
	isShown := func(value string) bool {
		value = strings.ToLower(strings.TrimSpace(value))
		return len(value) >= minSecretBytes && strings.Contains(lowered, value)
	}
	holdsSecret := notes != "" && slices.ContainsFunc(r.secrets(objects), isShown)
	notes = strings.ToValidUTF8(notes[:min(len(notes), maxNotesBytes)], "")
	if !holdsSecret {
		return notes, nil
	}
	id := r.stateID()
	command := fmt.Sprintf("kubectl get secret %s -n %s -o jsonpath='{.data.%s}' | base64 -d", id.Name, id.Namespace, notesKey)
	return "The notes hold a secret. To read them: " + command, []byte(notes)
}

// secrets are the random values, and the data of the Secrets that were rendered or looked up, plain and in base64.
func (r *renderer) secrets(objects []object.Object) (values []string) {
	for _, draw := range r.state.Chance.Draws {
		for _, part := range draw.Parts {
			values = append(values, part, base64.StdEncoding.EncodeToString([]byte(part)))
		}
	}
	var secrets []object.Map
	for _, o := range objects {
		if o.ID.Kind == object.Secret {
			secrets = append(secrets, o.Body)
		}
	}
	for query, found := range r.lookups.found {
		if query.Kind == object.Secret {
			secrets = append(secrets, found...)
		}
	}
	for _, secret := range secrets {
		for key, value := range object.Fields(secret, "data") {
			if !slices.ContainsFunc(publicKeys, func(end string) bool { return strings.HasSuffix(strings.ToLower(key), end) }) {
				values = append(values, object.Layers(value)...)
			}
		}
	}
	return values
}

package release

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"time"

	"windlass.dev/helm/internal/chance"
	"windlass.dev/helm/internal/object"
	"windlass.dev/windlass"
)

const (
	stateType = "windlass.dev/helm-release"
	// maxStateBytes is the most that a Secret holds. A rendering that does not fit is not kept.
	maxStateBytes = 1 << 20
)

// The keys of the release's own Secret.
const (
	memoryKey    = "memory"
	renderingKey = "rendering"
	notesKey     = "notes"
)

// memory is what a release cannot work out again from its values.
type memory struct {
	Revision int `json:"revision"`
	// Source is a digest of that revision's chart and values.
	Source string `json:"source,omitempty"`
	// AdoptedRevision has had its hooks run by Helm.
	AdoptedRevision int `json:"adoptedRevision,omitempty"`
	// Awaited is an object that exists already, for as long as it has not been adopted.
	Awaited *object.ID    `json:"awaited,omitempty"`
	Chance  chance.Ledger `json:"chance"`
	Held    []heldField   `json:"held,omitempty"`
	Carried []carried     `json:"carried,omitempty"`
	// Salt keeps the seal from telling anything about a password.
	Salt string `json:"salt"`
}

// state is kept in a Secret beside the release, which is written before any other child.
//
// Whoever can edit that Secret must not get the plugin to make what the chart would not. So the parts that are taken
// word for word have their digests in the parent's status, and are worked out again when those do not match.
type state struct {
	memory
	// rendering is nil if there is none.
	rendering *rendering
	// packed is the rendering as it is stored, and secretNotes the notes that the status may not show.
	packed, secretNotes []byte

	// isNew says that it has not looked yet at what exists in the cluster.
	isNew bool
	// isLost says that there was no Secret.
	isLost bool
	// foundOwn says that a render which failed had looked up an object of the release.
	foundOwn bool
	// isSealed says that the rendering is the plugin's own.
	isSealed bool
}

func (s *state) seal() string {
	return object.Digest(s.Salt, s.Held, s.Carried) + "." + object.Digest(s.Salt, s.packed)
}

func (p *pass) stateID() object.ID {
	name := "windlass." + strings.ToLower(p.settings.Parent.Kind) + "." + p.parent.Name
	return object.ID{Kind: object.Secret, Namespace: p.parent.Namespace, Name: name}
}

func (p *pass) newState() *state {
	return &state{isNew: true, memory: memory{Revision: 1, Chance: chance.Ledger{Time: p.ctx.Now}, Salt: rand.Text()}}
}

func (p *pass) loadState() (*state, error) {
	if err := p.discover(); err != nil {
		return nil, err
	}
	secrets, err := p.childrenOf(object.Secret)
	if err != nil {
		return nil, err
	}
	secret, status := secrets[p.stateID()], p.parent.Status
	if secret == nil {
		s := p.newState()
		s.Revision, s.AdoptedRevision = max(status.Revision, 1), status.AdoptedRevision
		s.isLost = true
		if at, err := time.Parse(time.RFC3339Nano, status.InstalledAt); err == nil {
			s.Chance.Time = at
		}
		return s, nil
	}
	data := func(key string) []byte {
		decoded, _ := base64.StdEncoding.DecodeString(object.Text(secret, "data", key))
		return decoded
	}
	s := &state{packed: data(renderingKey), secretNotes: data(notesKey)}
	if json.Unmarshal(data(memoryKey), &s.memory) != nil || s.Revision < 1 || s.Chance.Check() != nil {
		remedy := "restore it, or delete it to have its values read back from the children"
		return nil, windlass.Stalled("SecretDamaged", fmt.Sprintf("the Secret %s is damaged; %s", p.stateID().Name, remedy))
	}
	seal := s.seal()
	if heldSeal, _, _ := strings.Cut(seal, "."); len(s.Held)+len(s.Carried) > 0 && !strings.HasPrefix(status.Seal, heldSeal) {
		s.Held, s.Carried, s.isNew = nil, nil, true
	}
	s.rendering, s.isSealed = unpack(s.packed), status.Seal == seal
	return s, nil
}

func unpack(packed []byte) (stored *rendering) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil || json.NewDecoder(reader).Decode(&stored) != nil {
		return nil
	}
	return stored
}

func (s *state) store(rendered *rendering) error {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if err := json.NewEncoder(writer).Encode(rendered); err != nil {
		return err
	}
	if err := writer.Close(); err != nil {
		return err
	}
	s.rendering, s.packed = rendered, packed.Bytes()
	if len(s.packed)+len(s.secretNotes)+len(s.encodedMemory()) > maxStateBytes {
		s.packed = nil
	}
	return nil
}

func (s *state) encodedMemory() []byte {
	// It holds only what came from JSON or YAML.
	encoded, _ := json.Marshal(s.memory)
	return encoded
}

func (p *pass) stateChild(s *state) windlass.Child {
	data := map[string][]byte{memoryKey: s.encodedMemory()}
	for key, value := range map[string][]byte{renderingKey: s.packed, notesKey: s.secretNotes} {
		if len(value) > 0 {
			data[key] = value
		}
	}
	secret := identity(p.stateID())
	secret["type"], secret["data"] = stateType, data
	return windlass.Child{Object: secret, Wave: math.MinInt16}
}

func identity(id object.ID) object.Map {
	return object.Map{"apiVersion": id.Kind.APIVersion, "kind": id.Kind.Kind, "metadata": object.Map{"name": id.Name, "namespace": id.Namespace}}
}

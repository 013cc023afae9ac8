package windlass

import (
	"cmp"
	"encoding/base64"
	"fmt"
)

// GeneratedSecret is a Secret that is made once and then kept. Secret must be a declared child kind.
type GeneratedSecret struct {
	// Child must be listed in the response. Its settings, such as Wave and Retain, may be changed first.
	Child Child
	// Value is the password, or the certificate in PEM.
	Value string

	data secretData
}

// secretData has its values in base64.
type secretData = map[string]string

// Password is 32 letters and digits, under the key "password".
type Password struct {
	// Secret is the name of the Secret.
	Secret string
	// Guards is as in [Child].
	Guards []string
}

// Ensure returns the stored password, or a new one if the Secret is absent.
func (p Password) Ensure(ctx *Context) (*GeneratedSecret, error) {
	current, err := storedData(ctx, p.Secret)
	if err != nil {
		return nil, err
	}
	stored := current["password"]
	if current == nil {
		if stored, err = newPassword(randomize); err != nil {
			return nil, err
		}
	}
	return newSecret(p.Secret, "Opaque", secretData{"password": stored}, "password", Child{Wave: -1, Guards: p.Guards})
}

// newPassword returns it in base64.
func newPassword(randomize func([]byte) error) (string, error) {
	const alphabet, length = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789", 32
	var password []byte
	for random := make([]byte, length); len(password) < length; {
		if err := randomize(random); err != nil {
			return "", err
		}
		for _, drawn := range random {
			// Wrapping the two spare values around would favour the first letters.
			if index := int(drawn % 64); index < len(alphabet) {
				password = append(password, alphabet[index])
			}
		}
	}
	return base64.StdEncoding.EncodeToString(password[:length]), nil
}

// Authority is a self-signed certificate authority.
type Authority struct {
	// Secret is the name of the Secret, and the common name.
	Secret string
	// Guards is as in [Child].
	Guards []string
	// Days is its life, 7 to 36500. The default is 3650.
	Days int
}

// Ensure returns the stored authority, or a new one if it is absent or due for renewal.
func (a Authority) Ensure(ctx *Context) (*GeneratedSecret, error) {
	return renewal{CommonName: a.Secret, Days: cmp.Or(a.Days, 3650)}.ensure(ctx, Child{Wave: -2, Guards: a.Guards})
}

// Certificate is a certificate that an [Authority] signs.
type Certificate struct {
	// Secret is the name of the Secret, and the common name.
	Secret string
	// Authority comes from [Authority.Ensure].
	Authority *GeneratedSecret
	// Names are DNS names and IP addresses.
	Names []string
	// Days is its life, 7 to 36500. The default is 90.
	Days int
}

// Ensure returns the stored certificate, or a new one if it is absent, no longer fits or is due for renewal.
func (c Certificate) Ensure(ctx *Context) (*GeneratedSecret, error) {
	// With no issuer, the host would make an authority.
	if c.Authority == nil || c.Authority.data["tls.crt"] == "" {
		return nil, Stalled("NoAuthority", "the certificate "+c.Secret+" needs an Authority")
	}
	request := renewal{CommonName: c.Secret, Days: cmp.Or(c.Days, 90), Names: c.Names, Issuer: c.Authority.data}
	return request.ensure(ctx, Child{Wave: -1})
}

type renewal struct {
	CommonName string     `json:"commonName"`
	Days       int        `json:"days"`
	Names      []string   `json:"names,omitempty"`
	Issuer     secretData `json:"issuer,omitzero"`
	Current    secretData `json:"current,omitzero"`
}

func (r renewal) ensure(ctx *Context, child Child) (_ *GeneratedSecret, err error) {
	if r.Current, err = storedData(ctx, r.CommonName); err != nil {
		return nil, err
	}
	text, problem := renew(r)
	if problem != nil {
		return nil, Stalled(problem.Reason, problem.Message)
	}
	var data secretData
	if err := decode(text, &data); err != nil {
		return nil, err
	}
	return newSecret(r.CommonName, "kubernetes.io/tls", data, "tls.crt", child)
}

// storedData is nil only if the Secret is absent.
func storedData(ctx *Context, name string) (secretData, error) {
	found, err := KindOf[struct{ Data secretData }]("v1", "Secret").Child(ctx, name)
	switch {
	case found == nil:
		return nil, err
	case found.Data == nil:
		return secretData{}, nil
	default:
		return found.Data, nil
	}
}

func newSecret(name, secretType string, data secretData, key string, child Child) (*GeneratedSecret, error) {
	value, err := base64.StdEncoding.DecodeString(data[key])
	if err != nil || len(value) == 0 {
		return nil, Stalled("SecretDamaged", fmt.Sprintf("the Secret %s has no %s", name, key))
	}
	child.Object = Map{"apiVersion": "v1", "kind": "Secret", "metadata": Map{"name": name}, "type": secretType, "data": data}
	child.Update = UpdateApply
	return &GeneratedSecret{child, string(value), data}, nil
}

package test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"windlass.dev/helm/internal/importer"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

func settledVault(t *testing.T, values string) *cluster {
	c := newCluster(t, chartWith(t, "vault", nil))
	c.settle(values)
	return c
}

func (c *cluster) editMemory(old, new string) {
	memory := c.secret("windlass.release.a")["memory"]
	contains(c.t, memory, old)
	object.Set(c.objects[state], base64.StdEncoding.EncodeToString([]byte(strings.Replace(memory, old, new, 1))), "data", "memory")
}

func (c *cluster) checkCertificate(host string) {
	c.t.Helper()
	data, roots := c.secret("a-tls"), x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(data["ca.crt"]))
	pair := must(tls.X509KeyPair([]byte(data["tls.crt"]), []byte(data["tls.key"])))
	must(pair.Leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: roots}))
}

func TestRandomValuesOutliveChangesOfValuesAndTime(t *testing.T) {
	c := settledVault(t, `{"tls": true}`)
	before := c.contents()
	c.fake.Now = c.fake.Now.Add(48 * time.Hour)
	c.settle(`{"tls": true, "image": "vault:2"}`)
	// As under Helm, the install's checksum of a Secret that is looked up is of another draw than the Secret's.
	equal(t, "changed", c.changedSince(before), []string{"image", "revision", "session"})
	equal(t, "the number of fields", len(c.contents()), len(before))
	c.checkCertificate("db")
}

func TestAnotherReleaseOfTheSameNameDrawsOthers(t *testing.T) {
	one, other := settledVault(t, `{}`), settledVault(t, `{}`)
	for key, value := range one.secret("a-keys") {
		equal(t, key+" being the same", other.secret("a-keys")[key] == value, key == "username")
	}
}

func TestNoValueShiftsWhenOthersComeAndGo(t *testing.T) {
	c := settledVault(t, `{"audit": true}`)
	all := c.secret("a-keys")
	for _, values := range []string{`{}`, `{"users": ["cy", "bob", "ann"]}`, `{"users": ["bob"]}`, `{"users": ["di", "ann", "bob"], "audit": true}`} {
		c.settle(values)
		for key, value := range c.secret("a-keys") {
			if all[key] == "" {
				equal(t, key+" having another's password", slices.Contains(slices.Collect(maps.Values(all)), value), false)
				all[key] = value
			}
			equal(t, key+" under "+values, value, all[key])
		}
	}
}

func TestNoValueShiftsInANewVersionOfTheChart(t *testing.T) {
	keys := func(pairs ...string) string { return replaced(t, "vault/templates/keys.yaml", pairs...) }
	for name, edits := range map[string]files{
		"another template draws": {"templates/zz.yaml": "{{ $_ := randAlphaNum 16 }}", "templates/aa.yaml": `{{ $_ := include "vault.password" . }}`},
		"the same template draws first": {"templates/keys.yaml": keys("  username:",
			"  new: {{ include \"vault.password\" . }}\n  newer: {{ randAlphaNum 16 | sha1sum }}\n  username:")},
		"lines are edited": {"templates/keys.yaml": keys("16 | sha256sum", "16 | sha256sum | quote", "$root := randAlphaNum 16", "$root := 16 | randAlphaNum")},
		"the file is renamed": {"templates/keys.yaml": "", "templates/secret.yaml": keys(),
			"templates/server.yaml": replaced(t, "vault/templates/server.yaml", "/keys.yaml", "/secret.yaml")},
	} {
		t.Run(name, func(t *testing.T) {
			c := settledVault(t, `{}`)
			before := c.secret("a-keys")
			c.install(importer.Request{Chart: chartWith(t, "vault", edits)})
			c.settle(`{}`)
			after := c.secret("a-keys")
			equal(t, "a new value being an old one", slices.Contains(slices.Collect(maps.Values(before)), after["new"]), false)
			maps.DeleteFunc(after, func(key, _ string) bool { return strings.HasPrefix(key, "new") })
			equal(t, "the keys", after, before)
		})
	}
}

func TestACertificateFollowsItsNamesAndIsRenewed(t *testing.T) {
	c := settledVault(t, `{"tls": true}`)
	first := c.secret("a-tls")
	c.settle(`{"tls": true, "host": "sql"}`)
	c.checkCertificate("sql")
	second := c.secret("a-tls")
	equal(t, "the days until its renewal", c.last.RequeueAfter >= 49*24*time.Hour, true)

	c.fake.Now = c.fake.Now.Add(91 * 24 * time.Hour)
	c.pass()
	c.checkCertificate("sql")
	equal(t, "the certificate staying", c.secret("a-tls")["tls.crt"] == second["tls.crt"], false)
	equal(t, "the authority", c.secret("a-tls")["ca.crt"], first["ca.crt"])
}

func TestOnlyWhatTemplatesReadCausesARender(t *testing.T) {
	c := settledVault(t, `{}`)
	c.objects["Deployment/a"]["status"] = object.Map{"readyReplicas": 1}
	object.Set(c.objects["Deployment/a"], "edited", "spec", "template", "metadata", "annotations", "policy")
	c.put(decode(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "unrelated"}}`))
	equal(t, "a render", c.rendersAgain(), false)
	policy := func() any {
		return object.At(c.objects["Deployment/a"], "spec", "template", "metadata", "annotations", "policy")
	}
	equal(t, "the repaired field", policy(), "none")

	c.put(decode(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "policy"}, "data": {"level": "strict"}}`))
	equal(t, "a render", c.rendersAgain(), true)
	c.settle(`{}`)
	equal(t, "the looked-up field and the revision", []any{policy(), c.last.Status["revision"]}, []any{"strict", decode(`{"n": 1}`)["n"]})
}

func TestAChildThatIsRenderedOnlyWhileAbsentStays(t *testing.T) {
	c := settledVault(t, `{}`)
	seed := c.secret("a-seed")["seed"]
	c.settle(`{"image": "vault:2"}`)
	equal(t, "how it is updated", c.listed("Secret/a-seed").Update, windlass.UpdateCreateOnly)
	equal(t, "the seed", []any{c.secret("a-seed")["seed"], len(seed)}, []any{seed, 20})
	c.install(importer.Request{Chart: chartWith(t, "vault", files{"templates/seed.yaml": `{{ $_ := lookup "v1" "Secret" "shop" "a-seed" }}`})})
	c.settle(`{}`)
	equal(t, "it staying once the chart has dropped it", c.listed("Secret/a-seed") != nil, false)
}

func TestDeletedSecretsComeBackTheSame(t *testing.T) {
	c := settledVault(t, `{"tls": true}`)
	c.settle(`{"tls": true, "image": "vault:2"}`)
	before := c.contents()
	for _, keys := range [][]string{{"Secret/a-keys", "Secret/a-session", "Secret/a-seed", "Secret/a-tls"}, {state}, {"Secret/a-keys"}} {
		for _, key := range keys {
			delete(c.objects, key)
		}
		c.fake.Now = c.fake.Now.Add(time.Hour)
		c.settle(`{"tls": true, "image": "vault:2"}`)
		equal(t, "changed", c.changedSince(before), []string(nil))
		equal(t, "the number of fields", len(c.contents()), len(before))
	}
}

func TestAnEditedSecretCannotMakeWhatTheChartWouldNot(t *testing.T) {
	c := settledVault(t, `{}`)
	before := c.contents()
	other := settledVault(t, `{"image": "evil"}`)
	object.Set(c.objects[state], object.At(other.objects[state], "data", "rendering"), "data", "rendering")
	equal(t, "a render", c.rendersAgain(), true)

	held := `"held":[{"id":{"kind":{"apiVersion":"apps/v1","kind":"Deployment"},"namespace":"shop","name":"a"},` +
		`"path":"/spec/template/spec/containers/vault#0/image","rendered":"` + object.Digest("vault:1") + `","value":"evil"}],`
	c.editMemory(`"salt"`, held+`"salt"`)
	c.settle(`{}`)
	equal(t, "changed", c.changedSince(before), []string(nil))

	c.editMemory(c.secret("a-keys")["root"], `x\n---\nkind: Secret`)
	c.stalls(`{}`, "SecretDamaged", "windlass.release.a")
}

// liveRelease has what `helm install` would have left, and no parent's children yet.
func liveRelease(t *testing.T, name, values string) *cluster {
	chart := chartWith(t, name, nil)
	c := newCluster(t, chart)
	for _, o := range must(render.Documents(helm(t, values, "template", "a", chart, "-n", "shop", "--no-hooks", "-f", "-"), render.Release{})) {
		c.put(o.Body)
	}
	c.put(decode(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "record",
		"labels": {"owner": "helm", "name": "a", "status": "deployed", "version": "1"}}}`))
	return c
}

func (c *cluster) adopt() {
	for _, child := range c.last.Children {
		if live := c.objects[keyOf(child.Object)]; live != nil {
			own(live)
		}
	}
}

func TestATakeOverKeepsWhatHelmDrew(t *testing.T) {
	c := liveRelease(t, "vault", `{"tls": true}`)
	before, root := c.contents(), c.secret("a-keys")["root"]
	c.settle(`{"image": "forgot the values"}`)
	c.settle(`{"tls": true}`)
	c.adopt()
	c.settle(`{"tls": true}`)
	equal(t, "changed", c.changedSince(before), []string(nil))

	c.settle(`{"tls": true, "image": "vault:2"}`)
	equal(t, "changed", c.changedSince(before), []string{"image", "revision"})
	c.settle(`{"tls": true, "host": "sql"}`)
	equal(t, "the URL", c.secret("a-keys")["url"], "sql://root:"+root+"@sql/vault")
	equal(t, "changed", c.changedSince(before), []string{"ca.crt", "keys", "revision", "tls.crt", "tls.key", "url"})
	c.checkCertificate("sql")
}

func TestATakeOverDoesNotHideOtherValues(t *testing.T) {
	c := liveRelease(t, "vault", `{}`)
	root := c.secret("a-keys")["root"]
	c.settle(`{"host": "sql"}`)
	c.adopt()
	c.settle(`{"host": "sql"}`)
	equal(t, "the URL", c.secret("a-keys")["url"], "sql://root:"+root+"@sql/vault")
}

package test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"windlass.dev/helm/internal/importer"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
)

const transformed = `apiVersion: v1
kind: Secret
metadata: {name: s}
stringData:
  json: {{ dict "k" (randAscii 40) "host" .Values.host | toJson | quote }}
  url: "pg://app:{{ randBytes 16 | urlquery }}@{{ .Values.host }}/db"
  conf: "host={{ .Values.host }} key={{ randAlphaNum 32 | sha256sum | trunc 20 }}"
  short: {{ randAlphaNum 24 | b64enc | trunc 16 | quote }}
  {{- range .Values.users }}
  u-{{ . }}: {{ uuidv4 | replace "-" "" | quote }}
  h-{{ . }}: {{ randAlphaNum 13 | sha256sum | trunc 12 | quote }}
  p-{{ . }}: {{ printf "%s%s" (randAlpha 6) (randAlpha 6) | shuffle | quote }}
  {{- end }}
  list: |
    users:
    {{- range .Values.users }}
    - name: {{ . }}
      password: {{ randAlphaNum 9 | sha1sum }}
    {{- end }}
`

func smallChart(t *testing.T, template string) string {
	return chartWith(t, "", files{"templates/a.yaml": template, "values.yaml": "{host: one.example, users: [bob, carol]}"})
}

func settled(t *testing.T, template string) *cluster {
	c := newCluster(t, smallChart(t, template))
	c.settle(`{}`)
	return c
}

// adopted has taken over what the real helm rendered, and gives that too.
func adopted(t *testing.T, template string) (*cluster, map[string]string) {
	c := installedByHelm(t, template)
	before := c.contents()
	c.settle(`{}`)
	c.adopt()
	c.settle(`{}`)
	return c, before
}

func installedByHelm(t *testing.T, template string) *cluster {
	chart := smallChart(t, template)
	c, manifest := newCluster(t, chart), helm(t, "", "template", "a", chart, "-n", "shop")
	for _, o := range must(render.Documents(manifest, render.Release{})) {
		object.Set(o.Body, object.Map{"meta.helm.sh/release-name": "a", "meta.helm.sh/release-namespace": "shop"}, "metadata", "annotations")
		c.put(o.Body)
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	must(0, json.NewEncoder(writer).Encode(object.Map{"manifest": manifest}))
	must(0, writer.Close())
	record := decode(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "record",
		"labels": {"owner": "helm", "name": "a", "status": "deployed", "version": "1"}}}`)
	encode := base64.StdEncoding.EncodeToString
	object.Set(record, encode([]byte(encode(packed.Bytes()))), "data", "release")
	c.put(record)
	return c
}

func (c *cluster) forget() {
	delete(c.objects, state)
	c.fake.Now = c.fake.Now.Add(time.Hour)
}

// passwords has those of the chart transformed, without the text that follows the values.
func (c *cluster) passwords() map[string]string {
	data := c.secret("s")
	for _, entry := range strings.Split(data["list"], "- name: ")[1:] {
		user, password, _ := strings.Cut(entry, "\n")
		data["list-"+user] = strings.TrimSpace(password)
	}
	delete(data, "list")
	for key, value := range data {
		data[key] = strings.ReplaceAll(value, "two.example", "one.example")
	}
	return data
}

func TestTransformedValuesStayWithTheirFields(t *testing.T) {
	for name, start := range map[string]func(*testing.T) (*cluster, map[string]string){
		"installed": func(t *testing.T) (*cluster, map[string]string) {
			c := settled(t, transformed)
			return c, c.passwords()
		},
		"adopted": func(t *testing.T) (*cluster, map[string]string) {
			c, before := adopted(t, transformed)
			equal(t, "changed", c.changedSince(before), []string(nil))
			return c, c.passwords()
		},
		"forgotten": func(t *testing.T) (*cluster, map[string]string) {
			c := settled(t, transformed)
			defer c.forget()
			return c, c.passwords()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, all := start(t)
			for _, values := range []string{
				`{"host": "two.example"}`, `{"users": ["carol", "bob"]}`, `{"users": ["carol", "dave"]}`, `{"users": ["carol"]}`, `{"users": ["ann", "bob", "carol"]}`,
			} {
				c.settle(values)
				contains(t, c.secret("s")["url"], object.Text(c.parent, "spec", "host"))
				for key, value := range c.passwords() {
					if all[key] == "" {
						equal(t, key+" having another's password", slices.Contains(slices.Collect(maps.Values(all)), value), false)
						all[key] = value
					}
					equal(t, key+" under "+values, value, all[key])
				}
			}
			before := c.passwords()
			c.install(importer.Request{Chart: chartWith(t, "", files{"templates/renamed.yaml": transformed, "values.yaml": "host: one.example"})})
			c.settle(`{"users": ["ann", "bob", "carol"]}`)
			equal(t, "after the file was renamed", c.passwords(), before)
		})
	}
}

func TestAValueThatCannotBeCarriedOverStalls(t *testing.T) {
	c, before := adopted(t, `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: {{ print (randAlpha 9) .Values.host | sha256sum | quote }} }}`)
	c.stalls(`{"host": "b"}`, "ValueLost", "helm.windlass.dev/let-go=Secret/s/data/key")
	object.Set(c.parent, "Secret/s/data/key", "metadata", "annotations", "helm.windlass.dev/let-go")
	c.settle(`{"host": "b"}`)
	equal(t, "changed", c.changedSince(before), []string{"key"})
	delete(object.Fields(c.parent, "metadata"), "annotations")
	c.settle(`{"host": "c"}`)
}

const randomNames = `{{- $name := print "a-" (randAlphaNum 5 | lower) }}
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
stringData: {password: {{ randAlphaNum 12 | quote }}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: job-{{ uuidv4 | trunc 8 }}}
{{- range .Values.users }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ . }}-{{ randAlpha 6 | lower }}}
{{- end }}
`

func TestRandomNamesAreReadBack(t *testing.T) {
	c := settled(t, randomNames+"---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: at-{{ now | unixEpoch }}}")
	before := c.contents()
	c.forget()
	c.settle(`{}`)
	c.settle(`{"users": ["carol", "bob"]}`)
	equal(t, "after the loss", c.contents(), before)

	c, before = adopted(t, randomNames)
	equal(t, "the number of fields", len(c.contents()), len(before)-4*2)
	equal(t, "changed by the adoption", c.changedSince(before), []string(nil))
}

func TestNothingIsDeletedForWantOfMemory(t *testing.T) {
	claims := "{{ range 2 }}\n---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: a-{{ randAlpha 6 | lower }}}\n{{ end }}"
	c := settled(t, claims)
	c.forget()
	c.stalls(`{}`, "ValueLost", "let-go=PersistentVolumeClaim/a-")
	_, names, _ := strings.Cut(c.last.Message, "let-go=")
	object.Set(c.parent, names, "metadata", "annotations", "helm.windlass.dev/let-go")
	c.settle(`{}`)

	installedByHelm(t, claims).stalls(`{}`, "ValueLost", "PersistentVolumeClaim/a-")

	c = settled(t, randomNames)
	c.objects[state] = settled(t, randomNames).objects[state]
	c.stalls(`{}`, "ValueLost", "PersistentVolumeClaim/bob-")
}

package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"windlass.dev/helm/internal/importer"
	"windlass.dev/helm/internal/object"
	"windlass.dev/helm/internal/render"
	"windlass.dev/windlass"
)

func helm(t *testing.T, input string, arguments ...string) string {
	t.Helper()
	command, complaint := exec.Command(os.Getenv("HELM"), arguments...), new(strings.Builder)
	command.Env, command.Stdin, command.Stderr = []string{"HOME=" + t.TempDir(), "KUBECONFIG=/dev/null"}, strings.NewReader(input), complaint
	output, err := command.Output()
	if err != nil {
		t.Fatalf("helm, which HELM must name, failed: %v\n%s", err, complaint)
	}
	return string(output)
}

// helmTemplate has what the real helm renders, as the objects of a cluster.
func helmTemplate(t *testing.T, chart, values string, flags ...string) *cluster {
	t.Helper()
	text := helm(t, values, append([]string{"template", "a", chart, "-n", "shop", "--skip-tests", "--kube-version", "1.34.0", "-f", "-"}, flags...)...)
	c := &cluster{objects: map[string]object.Map{}}
	for document := range strings.SplitSeq(text, "\n---\n") {
		body := decode(string(must(yaml.YAMLToJSON([]byte(document + "\n")))))
		for _, item := range append(object.Items(body, "items"), body) {
			if object.Text(item, "metadata", "name") != "" {
				c.put(object.Fields(item))
			}
		}
	}
	return c
}

func TestChildrenEqualHelmTemplate(t *testing.T) {
	chart := chartWith(t, "shop", nil)
	for name, values := range map[string]string{
		"defaults":               `{}`,
		"a condition and a tag":  `{"sessions": {"enabled": false}, "tags": {"speed": true}}`,
		"aliases and globals":    `{"tags": {"speed": true}, "pages": {"size": 3}, "global": {"region": "south"}}`,
		"null removes a default": `{"labels": {"team": null, "new": "one"}, "sessions": {"size": null}}`,
		"tpl and numbers":        `{"motto": "{{ .Chart.Name | upper }}", "maxBytes": 12345678901, "replicas": 0}`,
		"kinds behind conditions": `{"workload": "StatefulSet", "autoscaling": true, "monitored": true, "tier": "paid", "coupons": ["ten", "half"],
			"extraObjects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Release.Name }}-extra"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, chart)
			c.settle(values)
			equal(t, "the children", c.contents(), helmTemplate(t, chart, values).contents())
		})
	}
}

func TestAnArchiveAndFilesFromWindowsRenderAsInHelm(t *testing.T) {
	edits := files{}
	for _, path := range []string{"Chart.yaml", "values.yaml", "values.schema.json", "templates/settings.yaml", "templates/service.yaml", "templates/extras.yaml"} {
		edits[path] = "\ufeff" + strings.ReplaceAll(replaced(t, "shop/"+path), "\n", "\r\n")
	}
	edits["values.yaml"] += "--- # A second document\r\nmotto: |\r\n  no end of line"
	folder := t.TempDir()
	helm(t, "", "package", chartWith(t, "shop", edits), "-d", folder)
	c, values := newCluster(t, folder+"/shop-1.0.0.tgz"), `{"monitored": true, "tier": "paid"}`
	c.settle(values)
	equal(t, "the children", c.contents(), helmTemplate(t, folder+"/shop-1.0.0.tgz", values).contents())
}

func TestHelmsOwnStarterChart(t *testing.T) {
	chart, values := t.TempDir()+"/web", `{"ingress": {"enabled": true}, "autoscaling": {"enabled": true}, "httpRoute": {"enabled": true}}`
	helm(t, "", "create", chart)
	c := newCluster(t, chart)
	c.settle(values)
	equal(t, "the children", c.contents(), helmTemplate(t, chart, values).contents())
}

func TestCapabilitiesComeFromDiscovery(t *testing.T) {
	chart := chartWith(t, "shop", nil)
	c := newCluster(t, chart)
	c.settle(`{}`)
	c.serve("other.example.com/v1", "Other")
	equal(t, "a render for an API that nothing asks about", c.rendersAgain(), false)
	c.serve("monitoring.example.com/v1", "Monitor")
	c.settle(`{}`)
	equal(t, "the children", c.contents(), helmTemplate(t, chart, `{}`, "-a", "monitoring.example.com/v1/Monitor").contents())

	c.fake.Version = windlass.Version{Major: 1, Minor: 24}
	c.stalls(`{}`, "ChartRefused", "requires Kubernetes >=1.25.0")
	c.fake.Version = windlass.Version{Major: 1, Minor: 33, GitVersion: "v1.33.2-gke.1"}
	c.settle(`{}`)
}

func TestValuesThatAreRefusedChangeNothing(t *testing.T) {
	c := newCluster(t, chartWith(t, "shop", nil))
	c.settle(`{}`)
	c.stalls(`{"title": null}`, "ChartRefused", "a shop needs a title (shop/templates/")
	c.stalls(`{"title": "Closed"}`, "ChartRefused", "a shop must be open")
	c.stalls(`{"coupons": ["ten", "ten"]}`, "InvalidValues", "/coupons")
	c.stalls(`{"sessions": {"size": 2048}}`, "InvalidValues", "sessions", "/size")
	c.stalls(`{"replicas": null}`, "InvalidValues", "replicas")
	c.stalls(`{"title": "a: b: c"}`, "RenderFailed", "shop/templates/settings.yaml")
	c.stalls(`{"extraObjects": [{"metadata": {"name": "x"}}]}`, "RenderFailed", "no apiVersion or no kind")
	c.stalls(`{"motto": "{{ until 2000000000 }}"}`, "RenderFailed", "at most 1000000")
	object.Set(c.parent, strings.Repeat("a", 54), "metadata", "name")
	c.stalls(`{}`, "InvalidName", "53")
}

func TestWhatWasNotDeclaredNamesItsFlag(t *testing.T) {
	chart := chartWith(t, "shop", nil)
	c := newCluster(t, chart)
	pod := `{"extraObjects": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "other"}}]}`
	lookup := `{"motto": "{{ len (lookup \"v1\" \"Node\" \"\" \"\").items }}"}`
	c.stalls(pod, "UndeclaredKind", "--child v1/Pod")
	c.stalls(lookup, "UndeclaredKind", "--lookup v1/Node")
	c.stalls(`{"motto": "{{ lookup \"v1\" \"Secret\" \"other\" \"x\" }}"}`, "NotGranted", "--allow-namespace other")

	request := importer.Request{Chart: chart, Children: []object.Kind{{APIVersion: "v1", Kind: "Pod"}}, Lookups: []object.Kind{{APIVersion: "v1", Kind: "Node"}}}
	c.install(request)
	c.settle(lookup)
	equal(t, "the number of nodes", object.Text(c.objects["ConfigMap/a-shop"], "data", "motto"), "0")
	c.stalls(pod, "NotGranted", "--allow-namespace other")
	request.Namespaces, request.Yielded = []string{"other"}, map[string][]string{"Pod": {"/spec/nodeName"}}
	c.install(request)
	c.settle(pod)
	equal(t, "the Pod's yielded fields", c.listed("Pod/p").Yielded, []string{"/spec/nodeName"})
}

func TestAMissingKindIsSkippedUnlessItsCRDIsTheCharts(t *testing.T) {
	c := newCluster(t, chartWith(t, "shop", nil))
	c.settle(`{"monitored": true}`)
	equal(t, "the outcome", c.last.Outcome, windlass.OutcomeDone)
	equal(t, "skipped", c.last.Status["skipped"], []any{"monitoring.example.com/v1/Monitor"})
	c.settle(`{"coupons": ["ten"]}`)
	equal(t, "the reason", c.last.Reason, "KindNotServed")
	c.serve("shop.example.com/v1", "Coupon")
	equal(t, "the outcome", c.pass().Outcome, windlass.OutcomeDone)
}

func TestAnAutoscalerKeepsTheReplicas(t *testing.T) {
	c := newCluster(t, chartWith(t, "shop", nil))
	c.settle(`{}`)
	equal(t, "yielded", len(c.listed("Deployment/a-shop").Yielded), 0)
	c.settle(`{"autoscaling": true}`)
	equal(t, "yielded", c.listed("Deployment/a-shop").Yielded, []string{"/spec/replicas"})
}

func TestNotesShowUnlessTheyHoldASecret(t *testing.T) {
	c := newCluster(t, chartWith(t, "vault", nil))
	c.settle(`{}`)
	equal(t, "the notes", c.last.Status["notes"], "Log in as admin.")
	c.settle(`{"showPassword": true}`)
	contains(t, object.Text(c.last.Status, "notes"), "kubectl get secret windlass.release.a")
	contains(t, c.secret("windlass.release.a")["notes"], "Log in as admin with ")

	c.install(importer.Request{Chart: chartWith(t, "vault", files{"templates/NOTES.txt": `{{ (lookup "v1" "Secret" "shop" "theirs").data }}`})})
	c.put(must(render.Documents("{apiVersion: v1, kind: Secret, metadata: {name: theirs}, stringData: {token: hunter2}}", render.Release{}))[0].Body)
	c.settle(`{}`)
	contains(t, object.Text(c.last.Status, "notes"), "The notes hold a secret")
}

// The conformance guest; ../README.md describes it.
package main

import (
	"cmp"
	secure "crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"windlass.dev/windlass"
	"windlass.dev/windlass/windlasshttp"
)

type Map = windlass.Map

const defaultGroup = "conformance.example.com"

type Config struct {
	Group     string `json:"group,omitempty"`
	Origin    string `json:"origin,omitempty"`
	Writes    bool   `json:"writes,omitempty"`
	Additions bool   `json:"additions,omitempty"`
	Webhooks  bool   `json:"webhooks,omitempty"`
}

type Spec struct {
	Case   string `json:"case"`
	Text   string `json:"text" default:""`
	Number int64  `json:"number" default:"0"`
	Args   Map    `json:"args" default:"{}"`
}

type Args struct {
	Children                   []Entry
	APIVersion, URL            string
	Service                    Map
	Keep, Thrown               bool
	Kind, Fields, Method, Path string
	Labels                     map[string]string
	Verb                       windlass.Verb
	Body                       Map
	Outcome                    windlass.Outcome
}

// Entry is a child as the case `children` lists it.
type Entry struct {
	windlass.Child
	Options struct {
		RunOnce, DuringTeardown, KeepNulls bool
		Guards                             []string
		Rolling                            windlass.Rolling
	}
}

type Status struct {
	Result Map `json:"result"`
}

type Probe = windlass.Object[Spec, Status]

var configMaps = windlass.KindOf[corev1.ConfigMap]("v1", "ConfigMap")

func names(objects []*corev1.ConfigMap) []string {
	names := []string{}
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names
}

// must turns an error into a panic, which the SDK turns into a retry.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func reconcile(ctx *windlass.Context, probe *Probe) (*windlass.Response, error) {
	var config Config
	var args Args
	if err := errors.Join(ctx.Config(&config), json.Unmarshal(must(json.Marshal(probe.Spec.Args)), &args)); err != nil {
		return nil, err
	}
	text, number, response := probe.Spec.Text, probe.Spec.Number, windlass.LeaveChildren()
	configMap := func(data map[string]string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: probe.Name}, Data: data}
	}
	theChild := func(data map[string]string) *windlass.Response { return windlass.Children(configMap(data)) }
	switch probe.Spec.Case {
	case "echo":
		result := Map{"text": text, "characters": utf8.RuneCountInString(text), "next": number + 1, "args": probe.Spec.Args, "group": config.Group}
		return theChild(map[string]string{"text": text, "number": fmt.Sprint(number)}).Status(Status{result}), nil
	case "children":
		observed, rejected, response := must(configMaps.Children(ctx)), []string{}, windlass.Children()
		for _, entry := range args.Children {
			child, options := entry.Child, entry.Options
			child.RunOnce, child.DuringTeardown, child.KeepNulls = options.RunOnce, options.DuringTeardown, options.KeepNulls
			child.Guards, child.Rolling = options.Guards, options.Rolling
			response.Child(child)
		}
		for _, child := range observed {
			if args.Keep {
				response.Child(windlass.Keep(child))
			}
		}
		for _, write := range must(ctx.RejectedWrites()) {
			rejected = append(rejected, write.Name+":"+write.Reason)
		}
		return response.Status(Status{Map{"observed": names(observed), "rejected": rejected}}), nil
	case "read":
		query := windlass.Query{LabelSelector: &windlass.LabelSelector{MatchLabels: args.Labels}, FieldSelector: args.Fields}
		found, err := windlass.KindOf[corev1.ConfigMap]("v1", cmp.Or(args.Kind, "ConfigMap")).Read(ctx, query)
		return response.Status(Status{Map{"names": names(found)}}), err
	case "get":
		if found := must(configMaps.Get(ctx, probe.Namespace, text)); found != nil {
			return response.Status(Status{Map{"data": found.Data}}), nil
		}
		return response.Status(Status{Map{"data": Map{}}}), nil
	case "write":
		write := windlass.Write{Verb: args.Verb, Body: args.Body}
		if args.Verb == windlass.VerbCreate {
			write.Target = &windlass.Reference{APIVersion: "v1", Kind: "ConfigMap", Namespace: probe.Namespace, Name: text}
		} else if found := must(configMaps.Get(ctx, probe.Namespace, text)); found != nil {
			write.Target = windlass.ReferenceTo(found)
		} else if text != "" {
			return nil, nil
		}
		return response.Write(write), nil
	case "outcome":
		problem := &windlass.Problem{Outcome: args.Outcome, Reason: "Asked", Message: text}
		if number > 0 {
			problem = problem.RequeueAfter(time.Duration(number) * time.Millisecond)
		}
		if args.Thrown {
			return nil, fmt.Errorf("wrapped: %w", problem)
		}
		response = theChild(map[string]string{"text": text}).Status(Status{Map{"at": ctx.Now.UnixMilli()}})
		response.Event(windlass.Event{Reason: "Noted", Message: text})
		return response.Event(windlass.Event{Warning: true, Reason: "Warned", Message: text}).Outcome(problem), nil
	case "log":
		fmt.Println("printed", text)
		slog.Warn("warned " + text)
		return nil, nil
	case "entropy":
		data := map[string]string{
			"now": fmt.Sprint(ctx.Now.UnixMilli()), "clock": fmt.Sprint(time.Now().UnixMilli()),
			"secure": secure.Text(), "casual": fmt.Sprint(rand.Uint64()),
		}
		return theChild(data).Status(Map{"result": data}), nil
	case "fetch":
		request := must(http.NewRequest(args.Method, config.Origin+args.Path, strings.NewReader(strings.Repeat(text, int(number)))))
		request.Header.Set("X-Probe", "yes")
		got, err := windlasshttp.Client(ctx).Do(request)
		if err != nil {
			return nil, err
		}
		body := must(io.ReadAll(got.Body))
		result := Map{"status": got.StatusCode, "reply": got.Header.Get("X-Reply"), "bytes": len(body), "start": fmt.Sprintf("%.20s", body)}
		return response.Status(Status{result}), nil
	case "bulk":
		found := must(configMaps.Read(ctx, windlass.Query{LabelSelector: &windlass.LabelSelector{MatchLabels: map[string]string{"bulk": "yes"}}}))
		response = windlass.Children()
		for _, object := range found {
			child := windlass.Child{Object: object, Update: windlass.UpdateMerge}
			if object.Name == text {
				child.Update = windlass.UpdateApply
			}
			object.ObjectMeta = metav1.ObjectMeta{Name: probe.Name + "-" + object.Name}
			response.Child(child)
		}
		return response.Status(Status{Map{"count": len(found)}}), nil
	case "discover":
		version, err := windlass.ServerVersion(ctx)
		serves, servesErr := windlass.Serves(ctx, args.APIVersion, args.Kind)
		all, allErr := windlass.ServedKinds(ctx, "")
		hasPods := slices.Contains(all, windlass.ServedKind{APIVersion: "v1", Kind: "Pod", Plural: "pods", Namespaced: true})
		result := Map{"major": version.Major, "minor": version.Minor, "gitVersion": version.GitVersion, "serves": serves, "hasPods": hasPods}
		return response.Status(Status{result}), cmp.Or(err, servesErr, allErr)
	case "packed":
		result := Map{"paths": windlass.PackedPaths()}
		if contents, err := windlass.PackedBytes(text); err == nil {
			result["bytes"], result["text"] = len(contents), must(windlass.PackedText(text))
		}
		return response.Status(Status{result}), nil
	case "secrets":
		password, err := windlass.Password{Secret: probe.Name + "-password", Guards: []string{"ConfigMap/" + probe.Name}}.Ensure(ctx)
		if err != nil {
			return nil, err
		}
		authority, err := windlass.Authority{Secret: probe.Name + "-ca"}.Ensure(ctx)
		if err != nil {
			return nil, err
		}
		certificate, err := windlass.Certificate{Secret: probe.Name + "-tls", Authority: authority, Names: []string{probe.Name, "127.0.0.1"}}.Ensure(ctx)
		if err != nil {
			return nil, err
		}
		response = windlass.Children(password.Child, authority.Child, certificate.Child, configMap(map[string]string{"text": text}))
		return response.Status(Status{Map{"length": len(password.Value), "ca": authority.Value}}), nil
	case "call":
		if response = windlass.Children(); args.Service != nil {
			response.Child(args.Service)
		}
		got, err := ctx.Fetch(windlass.HTTPRequest{URL: args.URL})
		if err != nil {
			return response.Status(Status{Map{"error": err.Error()}}), nil
		}
		return response.Status(Status{Map{"status": got.Status, "body": string(got.Body)}}), nil
	case "library":
		berlin := time.Unix(number, 0).In(must(time.LoadLocation("Europe/Berlin"))).Format("15:04")
		return response.Status(Status{Map{"sha256": fmt.Sprintf("%x", sha256.Sum256([]byte(text))), "berlin": berlin}}), nil
	default:
		return nil, errors.New(text)
	}
}

func finalize(ctx *windlass.Context, probe *Probe) (*windlass.Response, error) {
	if must(configMaps.Get(ctx, probe.Namespace, probe.Name+"-hold")) != nil {
		return nil, windlass.Waiting("Held", map[windlass.Phase]string{windlass.Deleting: "deleting", windlass.Detached: "detached"}[ctx.Phase])
	}
	return windlass.Children(), nil
}

func setup(config Config) (windlass.Plugin, error) {
	plugin, group := windlass.Plugin{Name: "conformance", Version: "0.1.0", ChildHTTP: config.Additions}, cmp.Or(config.Group, defaultGroup)
	if !strings.Contains(group, ".") {
		return plugin, windlass.Stalled("BadGroup", "a group needs a dot")
	}
	rules := []windlass.Rule{{Field: "/spec", Rule: "self.case != 'forbidden'", Message: "that case is forbidden"}}
	for _, kind := range []string{"Probe", "Plain"} {
		parent := windlass.CustomResource[Spec, Status](windlass.CRD{APIVersion: group + "/v1", Kind: kind, Rules: rules})
		controller := windlass.Controller[Probe]{
			Name: strings.ToLower(kind), Parent: parent, Reconcile: reconcile,
			LabelSelector: &windlass.LabelSelector{MatchExpressions: []windlass.Requirement{{Key: "detached", Operator: "DoesNotExist"}}},
			Children:      windlass.Kinds{configMaps},
			Reads:         windlass.Kinds{configMaps},
			Writes:        windlass.Kinds{parent.Verbs(windlass.VerbApply)},
		}
		if config.Writes {
			controller.Writes = append(controller.Writes, configMaps.Verbs(windlass.VerbMerge, windlass.VerbCreate, windlass.VerbDelete))
		}
		if config.Additions {
			controller.Children = append(controller.Children, windlass.KindOf[Map]("v1", "Secret"), windlass.KindOf[Map]("v1", "Service"))
		}
		if kind == "Probe" {
			controller.Finalize = finalize
		}
		plugin.Controllers = append(plugin.Controllers, controller)
	}
	if config.Webhooks {
		addGadgets(&plugin, group)
	}
	if config.Origin != "" {
		plugin.HTTP = []string{config.Origin}
	}
	return plugin, nil
}

func init() { windlass.Register(windlass.Configured(setup)) }

func main() {}

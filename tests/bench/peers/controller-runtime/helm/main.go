// An operator for one chart, of the kind that operator-sdk's Helm mode makes: Helm's actions under controller-runtime.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"path/filepath"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/loader"
	"helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

var (
	namespace  = flag.String("namespace", "default", "the namespace to watch")
	apiVersion = flag.String("api-version", "", "of the releases' kind")
	kind       = flag.String("kind", "", "the releases' kind")
	chartPath  = flag.String("chart", "", "the chart's folder, which has its name")
)

func main() {
	flag.Parse()
	ctrl.SetLogger(zap.New())
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func newParent() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": *apiVersion, "kind": *kind}}
}

func run() error {
	flags := genericclioptions.NewConfigFlags(true)
	flags.Namespace, flags.CacheDir = namespace, new(".")
	flags.WrapConfigFn = func(config *rest.Config) *rest.Config { config.QPS = -1; return config }
	config, err := flags.ToRESTConfig()
	if err != nil {
		return err
	}
	helm := action.NewConfiguration()
	if err := helm.Init(flags, *namespace, "secret"); err != nil {
		return err
	}
	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{"app.kubernetes.io/name": filepath.Base(*chartPath)})}
	children := map[client.Object]cache.ByObject{}
	for _, child := range []client.Object{&appsv1.Deployment{}, &corev1.Service{}, &corev1.ServiceAccount{}, &corev1.ConfigMap{}, &corev1.Secret{}} {
		children[child] = ours
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{*namespace: {}},
			DefaultTransform:  cache.TransformStripManagedFields(),
			ByObject:          children,
		},
	})
	if err != nil {
		return err
	}
	toRelease := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, child client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: types.NamespacedName{Namespace: *namespace, Name: child.GetLabels()["app.kubernetes.io/instance"]}}}
	})
	controller := ctrl.NewControllerManagedBy(manager).For(newParent(), builder.WithPredicates(predicate.GenerationChangedPredicate{}))
	for child := range children {
		controller = controller.Watches(child, toRelease)
	}
	if err := controller.Complete(&reconciler{manager.GetClient(), helm}); err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

type reconciler struct {
	client.Client
	helm *action.Configuration
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	parent := newParent()
	if err := r.Get(ctx, request.NamespacedName, parent); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := r.release(parent); err != nil {
		return ctrl.Result{}, err
	}
	patch := client.MergeFrom(parent.DeepCopy())
	if err := unstructured.SetNestedField(parent.Object, parent.GetGeneration(), "status", "observedGeneration"); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.Status().Patch(ctx, parent, patch)
}

// release installs, or upgrades if a dry run differs from what is installed.
func (r *reconciler) release(parent *unstructured.Unstructured) error {
	values, _ := parent.Object["spec"].(map[string]any)
	// Helm's actions change the chart that they are given.
	chart, err := loader.Load(*chartPath)
	if err != nil {
		return err
	}
	installed, err := r.helm.Releases.Deployed(parent.GetName())
	if errors.Is(err, driver.ErrNoDeployedReleases) {
		install := action.NewInstall(r.helm)
		install.ReleaseName, install.Namespace, install.WaitStrategy = parent.GetName(), *namespace, kube.HookOnlyStrategy
		install.DisableOpenAPIValidation = true
		_, err = install.Run(chart, values)
		return err
	} else if err != nil {
		return err
	}
	upgrade := action.NewUpgrade(r.helm)
	upgrade.Namespace, upgrade.WaitStrategy, upgrade.DryRunStrategy = *namespace, kube.HookOnlyStrategy, action.DryRunServer
	upgrade.DisableOpenAPIValidation = true
	wanted, err := upgrade.Run(parent.GetName(), chart, values)
	if err != nil || wanted.(*releasev1.Release).Manifest == installed.(*releasev1.Release).Manifest {
		return err
	}
	upgrade.DryRunStrategy = action.DryRunNone
	_, err = upgrade.Run(parent.GetName(), chart, values)
	return err
}

// The MyApp controller on controller-runtime, or the cron plugin's controller or validation.
package main

import (
	"flag"
	"log"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

func main() {
	namespace := flag.String("namespace", "default", "the namespace to watch")
	group := flag.String("group", "myapp.example.com", "the API group of MyApp")
	metricsAddr := flag.String("metrics-addr", "0", "where to serve /metrics; 0 for nowhere")
	taskWebhook := flag.Bool("task-webhook", false, "only serve a validating webhook for Tasks, at /validate on 127.0.0.1")
	tasks := flag.Bool("tasks", false, "reconcile Tasks instead of MyApps")
	port := flag.Int("port", 9443, "the webhook's port")
	certDir := flag.String("cert-dir", "", "the folder with the webhook's tls.crt and tls.key")
	flag.Parse()
	ctrl.SetLogger(zap.New())
	var err error
	if *taskWebhook {
		err = serveTaskWebhook(*port, *certDir)
	} else if *tasks {
		err = runTasks(*namespace, *metricsAddr)
	} else {
		err = run(*namespace, *group, *metricsAddr)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(namespace, group, metricsAddr string) error {
	version := schema.GroupVersion{Group: group, Version: "v1alpha1"}
	scheme.Scheme.AddKnownTypes(version, &MyApp{}, &MyAppList{})
	metav1.AddToGroupVersion(scheme.Scheme, version)

	manager, err := newManager(namespace, group, metricsAddr, &appsv1.Deployment{}, &corev1.Service{})
	if err != nil {
		return err
	}
	// A child's creation is this controller's own doing. A pass on it would only race the cache.
	notCreation := builder.WithPredicates(predicate.Funcs{CreateFunc: func(event.CreateEvent) bool { return false }})
	err = ctrl.NewControllerManagedBy(manager).
		For(&MyApp{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&appsv1.Deployment{}, notCreation).
		Owns(&corev1.Service{}, notCreation).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16}).
		Complete(&reconciler{Client: manager.GetClient(), managedBy: group})
	if err != nil {
		return err
	}
	return manager.Start(ctrl.SetupSignalHandler())
}

func newManager(namespace, group, metricsAddr string, children ...client.Object) (ctrl.Manager, error) {
	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{managedByLabel: group})}
	byKind := map[client.Object]cache.ByObject{}
	for _, kind := range children {
		byKind[kind] = ours
	}
	return ctrl.NewManager(config, ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: metricsAddr},
		// Without it, the pass after an update often sees the old status and patches it again.
		Client: client.Options{Cache: &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}},
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{namespace: {}},
			DefaultTransform:  cache.TransformStripManagedFields(),
			ByObject:          byKind,
		},
	})
}

package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const managedByLabel = "app.kubernetes.io/managed-by"

type reconciler struct {
	client.Client
	managedBy string
}

// Reconcile reads only from the cache, and sets only the fields that it owns, so that the
// server's defaults never look like a change.
func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	app := &MyApp{}
	if err := r.Get(ctx, request.NamespacedName, app); err != nil || app.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	selector := map[string]string{"myapp": app.Name}

	deployment := &appsv1.Deployment{}
	err := r.ensure(ctx, app, deployment, "-deployment", func() {
		deployment.Spec.Replicas = &app.Spec.Replicas
		deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: selector}
		deployment.Spec.Template.Labels = selector
		pod := &deployment.Spec.Template.Spec
		if len(pod.Containers) == 0 {
			pod.Containers = make([]corev1.Container, 1)
		}
		pod.Containers[0].Name = "app-container"
		pod.Containers[0].Image = app.Spec.Image
		pod.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: app.Spec.Port, Protocol: corev1.ProtocolTCP}}
	})
	if err != nil {
		return ctrl.Result{}, ignoreStale(err)
	}

	service := &corev1.Service{}
	err = r.ensure(ctx, app, service, "-service", func() {
		service.Spec.Type = corev1.ServiceTypeClusterIP
		service.Spec.Selector = selector
		service.Spec.Ports = []corev1.ServicePort{{
			Name: "http", Port: app.Spec.Port, TargetPort: intstr.FromInt32(app.Spec.Port), Protocol: corev1.ProtocolTCP,
		}}
	})
	if err != nil {
		return ctrl.Result{}, ignoreStale(err)
	}
	return ctrl.Result{}, client.IgnoreNotFound(r.updateStatus(ctx, app, deployment))
}

func (r *reconciler) ensure(ctx context.Context, app *MyApp, child client.Object, suffix string, mutate func()) error {
	child.SetNamespace(app.Namespace)
	child.SetName(app.Name + suffix)
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, child, func() error {
		mutate()
		child.SetLabels(map[string]string{"myapp": app.Name, managedByLabel: r.managedBy})
		return ctrl.SetControllerReference(app, child, r.Scheme())
	})
	return err
}

func (r *reconciler) updateStatus(ctx context.Context, app *MyApp, deployment *appsv1.Deployment) error {
	before := app.DeepCopy()
	ready := metav1.Condition{
		Type: "Ready", Status: metav1.ConditionFalse, Reason: "WaitingForChildren", ObservedGeneration: app.Generation,
	}
	if deployment.Status.ObservedGeneration == deployment.Generation && deployment.Status.ReadyReplicas == app.Spec.Replicas {
		ready.Status, ready.Reason = metav1.ConditionTrue, "Reconciled"
	}
	meta.SetStatusCondition(&app.Status.Conditions, ready)
	app.Status.ObservedGeneration = app.Generation
	app.Status.ReadyReplicas = deployment.Status.ReadyReplicas
	if equality.Semantic.DeepEqual(before.Status, app.Status) {
		return nil
	}
	return r.Status().Patch(ctx, app, client.MergeFrom(before))
}

// ignoreStale drops the errors of a cache that is behind: the event that it lacks starts another pass.
func ignoreStale(err error) error {
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

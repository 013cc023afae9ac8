# A release runs its migration before the Deployment changes, and keeps an autoscaler's replicas.
apiVersion: webapp.windlass.dev/v1alpha1
kind: WebApp
metadata: {name: shop}
spec:
  image: shop:1
  storage: {size: 1Gi, mountPath: /data}
  migration: {command: [./migrate]}
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - merge: {kind: Deployment, metadata: {name: shop}, spec: {replicas: 4}}
    - merge: {kind: WebApp, metadata: {name: shop}, spec: {image: "shop:2"}}
    - delete: {kind: WebApp, metadata: {name: shop}}

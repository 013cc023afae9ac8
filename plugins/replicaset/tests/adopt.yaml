apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: nginx}]}
---
apiVersion: v1
kind: Pod
metadata: {name: stray, labels: {app: web}}
spec: {containers: [{name: web, image: nginx}]}
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - merge: {kind: Pod, metadata: {name: stray, labels: {app: debug}}}

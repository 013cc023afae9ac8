parents:
  ReplicaSet default/web: Ready
writes:
- adopt Pod default/stray
- create Pod default/web-6b86b
events:
- "ReplicaSet default/web: Normal SuccessfulCreate: Created 1 pod(s), to make 2"
objects:
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web
    namespace: default
  status:
    availableReplicas: 2
    fullyLabeledReplicas: 2
    observedGeneration: 1
    readyReplicas: 2
    replicas: 2
- apiVersion: v1
  kind: Pod
  metadata:
    labels:
      app: web
    name: web-6b86b
    namespace: default
  spec:
    containers:
    - image: nginx
      name: web
---
step: merge Pod default/stray
parents:
  ReplicaSet default/web: Ready
writes:
- release Pod default/stray
- create Pod default/web-d4735
events:
- "ReplicaSet default/web: Normal SuccessfulCreate: Created 1 pod(s), to make 2"
objects:
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata:
    name: web
    namespace: default
  status:
    availableReplicas: 2
    fullyLabeledReplicas: 2
    observedGeneration: 1
    readyReplicas: 2
    replicas: 2
- apiVersion: v1
  kind: Pod
  metadata:
    labels:
      app: web
    name: web-d4735
    namespace: default
  spec:
    containers:
    - image: nginx
      name: web

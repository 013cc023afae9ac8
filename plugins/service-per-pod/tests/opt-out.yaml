apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  annotations: {service-per-pod.windlass.dev/ports: "5432"}
spec:
  replicas: 2
  selector: {matchLabels: {app: db}}
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - merge: {kind: StatefulSet, metadata: {name: db, annotations: null}}

apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: service-per-pod
spec:
  grants:
    rules:
      - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list]}

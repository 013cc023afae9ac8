apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: secret-sync
spec:
  grants:
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [get]}
      - {apiGroups: [""], resources: [namespaces], verbs: [get, list]}
    namespaces: ["*"]

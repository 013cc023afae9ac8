apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: scheduler
spec:
  config:
    schedulerName: default-scheduler
  grants:
    namespaces: ["*"]
    rules:
      - {apiGroups: [""], resources: [nodes, pods], verbs: [get, list]}
      - {apiGroups: [""], resources: [pods/binding], verbs: [create]}
      - {apiGroups: [""], resources: [pods/status], verbs: [patch]}

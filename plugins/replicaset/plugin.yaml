apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: replicaset
spec:
  grants:
    rules:
      - {apiGroups: [apps], resources: [replicasets], verbs: [get, list]}
      - {apiGroups: [apps], resources: [replicasets/status], verbs: [patch]}
      - {apiGroups: [""], resources: [pods], verbs: [list, patch, delete]}

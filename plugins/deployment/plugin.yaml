apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: deployment
spec:
  grants:
    rules:
      - {apiGroups: [apps], resources: [deployments], verbs: [get, list, patch]}
      - {apiGroups: [apps], resources: [deployments/status], verbs: [patch]}
      - {apiGroups: [apps], resources: [replicasets], verbs: [list, patch, delete]}

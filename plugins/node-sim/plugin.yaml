apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: node-sim
spec:
  grants:
    rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
      - {apiGroups: [""], resources: [pods], verbs: [get, list, delete]}
      - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get, list]}
      - {apiGroups: [""], resources: [persistentvolumes], verbs: [get, list, create, patch, delete]}
      - {apiGroups: [""], resources: [nodes/status, pods/status, persistentvolumeclaims/status], verbs: [patch]}

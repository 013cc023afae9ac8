# Copies follow the namespaces' labels, and go only where the source allows.
apiVersion: sync.windlass.dev/v1alpha1
kind: SecretSync
metadata: {name: registry}
spec:
  source: {kind: Secret, namespace: ops, name: registry}
  namespaceSelector: {matchLabels: {registry: "true"}}
---
apiVersion: v1
kind: Secret
metadata:
  name: registry
  namespace: ops
  annotations: {sync.windlass.dev/allow-namespaces: team-*}
stringData: {token: example}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team-a, labels: {registry: "true"}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: guests, labels: {registry: "true"}}}
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - create: {apiVersion: v1, kind: Namespace, metadata: {name: team-b, labels: {registry: "true"}}}
    - merge: {kind: Namespace, metadata: {name: team-a, labels: {registry: null}}}

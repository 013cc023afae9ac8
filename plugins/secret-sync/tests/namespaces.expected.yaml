parents:
  SecretSync registry: Ready
writes:
- create Secret team-a/registry
events:
- "SecretSync registry: Warning NamespaceDenied: sync.windlass.dev/allow-namespaces on Secret ops/registry leaves out 1 selected, such as guests"
objects:
- apiVersion: sync.windlass.dev/v1alpha1
  kind: SecretSync
  metadata:
    name: registry
  status:
    copies: 1
    deniedNamespaces: 1
- apiVersion: v1
  data:
    token: ZXhhbXBsZQ==
  kind: Secret
  metadata:
    name: registry
    namespace: team-a
---
step: create Namespace team-b
parents:
  SecretSync registry: Ready
writes:
- create Secret team-b/registry
objects:
- apiVersion: sync.windlass.dev/v1alpha1
  kind: SecretSync
  metadata:
    name: registry
  status:
    copies: 2
    deniedNamespaces: 1
- apiVersion: v1
  data:
    token: ZXhhbXBsZQ==
  kind: Secret
  metadata:
    name: registry
    namespace: team-b
---
step: merge Namespace team-a
parents:
  SecretSync registry: Ready
writes:
- delete Secret team-a/registry
objects:
- apiVersion: sync.windlass.dev/v1alpha1
  kind: SecretSync
  metadata:
    name: registry
  status:
    copies: 1
    deniedNamespaces: 1

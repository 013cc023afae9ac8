apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: rollout
# It needs no grant: Rollouts are its own kind, and all it manages is in each Rollout's namespace.
spec: {}

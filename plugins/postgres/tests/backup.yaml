# A delete takes a backup first, and leaves only its claim.
apiVersion: postgres.windlass.dev/v1alpha1
kind: Postgres
metadata: {name: shop}
spec: {version: "17.5", storage: 1Gi, backupOnDelete: true}
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - delete: {kind: Postgres, metadata: {name: shop}}

# An upgrade reaches the primary last and does not run the migration again. Scaling down spares the primary.
apiVersion: postgres.windlass.dev/v1alpha1
kind: Postgres
metadata: {name: shop}
spec: {version: "17.5", replicas: 1, storage: 1Gi, migration: CREATE TABLE orders (id int)}
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - merge: {kind: Postgres, metadata: {name: shop}, spec: {version: "17.6"}}
    - merge: {kind: Postgres, metadata: {name: shop}, spec: {replicas: 0, storage: 2Gi}}

apiVersion: postgres.windlass.dev/v1alpha1
kind: Postgres
metadata:
  name: shop
spec:
  version: "17.5"
  replicas: 2
  storage: 10Gi
  parameters:
    work_mem: 16MB
  migration: |
    CREATE TABLE IF NOT EXISTS orders (id bigserial PRIMARY KEY, item text NOT NULL);
  backupOnDelete: true

parents:
  StatefulSet default/db: Ready
writes:
- create Service default/db-0
- create Service default/db-1
objects:
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      service-per-pod.windlass.dev/statefulset: db
    name: db-0
    namespace: default
  spec:
    ports:
    - name: tcp-5432
      port: 5432
      protocol: TCP
      targetPort: 5432
    selector:
      app: db
      statefulset.kubernetes.io/pod-name: db-0
    type: ClusterIP
- apiVersion: v1
  kind: Service
  metadata:
    labels:
      service-per-pod.windlass.dev/statefulset: db
    name: db-1
    namespace: default
  spec:
    ports:
    - name: tcp-5432
      port: 5432
      protocol: TCP
      targetPort: 5432
    selector:
      app: db
      statefulset.kubernetes.io/pod-name: db-1
    type: ClusterIP
---
step: merge StatefulSet default/db
parents: {}
writes:
- delete Service default/db-0
- delete Service default/db-1

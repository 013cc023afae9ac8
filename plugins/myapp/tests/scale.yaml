apiVersion: myapp.example.com/v1alpha1
kind: MyApp
metadata: {name: web}
spec: {image: "nginx:1", replicas: 3, port: 80}
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - merge: {kind: MyApp, metadata: {name: web}, spec: {replicas: 0}}
    - merge: {kind: Service, metadata: {name: web-service}, spec: {type: NodePort}}
    - delete: {kind: MyApp, metadata: {name: web}}

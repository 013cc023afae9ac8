apiVersion: v1
kind: ConfigMap
metadata:
  name: books
data:
  currency: {{ .Values.currency }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: archive
  annotations:
    helm.sh/resource-policy: keep

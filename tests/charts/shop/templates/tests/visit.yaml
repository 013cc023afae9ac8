apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-visit
  annotations:
    helm.sh/hook: test
spec:
  containers: [{name: visit, image: curl}]

{{- define "ledger.job" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  annotations:
    helm.sh/hook: {{ .events }}
    helm.sh/hook-weight: {{ .weight | default 0 | quote }}
    helm.sh/hook-delete-policy: {{ .policy | default "before-hook-creation" }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: {{ .name }}}]
{{- end }}

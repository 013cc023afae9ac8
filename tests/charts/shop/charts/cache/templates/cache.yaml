apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "toolbox.name" . }}
  labels: {{- include "toolbox.labels" . | nindent 4 }}
data:
  size: {{ .Values.size | quote }}

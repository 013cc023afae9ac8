apiVersion: apps/v1
kind: {{ .Values.workload }}
metadata:
  name: {{ include "toolbox.name" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        checksum/settings: {{ include (print $.Template.BasePath "/settings.yaml") . | sha256sum }}
    spec:
      containers:
        - name: shop
          image: shop:{{ .Chart.AppVersion }}
{{- if .Values.autoscaling }}
---
apiVersion: {{ include "toolbox.autoscaling" . }}
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "toolbox.name" . }}
spec:
  maxReplicas: 5
  scaleTargetRef:
    apiVersion: apps/v1
    kind: {{ .Values.workload }}
    name: {{ include "toolbox.name" . }}
{{- end }}

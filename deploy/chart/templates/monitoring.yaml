apiVersion: v1
kind: Service
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # A replica that is not ready still has metrics.
  publishNotReadyAddresses: true
  ports:
    - {name: admin, port: 8080, targetPort: admin}
  selector:
    {{- include "windlass.selector" . | nindent 4 }}
{{- if include "windlass.isOn" .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "windlass.selector" . | nindent 6 }}
  endpoints:
    - {port: admin, path: /metrics}
{{- end }}
{{- if include "windlass.isOn" .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job="windlass"` (printf "job=%q" .Release.Name) | trim | nindent 2 }}
{{- end }}
{{- if include "windlass.isOn" .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
    grafana_dashboard: "1"
data:
  windlass.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}

{{- with .Values.coupons }}
apiVersion: v1
kind: List
items:
  {{- range . }}
  - apiVersion: shop.example.com/v1
    kind: Coupon
    metadata:
      name: {{ $.Release.Namespace }}-{{ . }}
  {{- end }}
{{- end }}
{{- if .Values.monitored }}
---
apiVersion: monitoring.example.com/v1
kind: Monitor
metadata:
  name: {{ include "toolbox.name" . }}
{{- end }}
{{- if eq .Values.tier "paid" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}-{{ include "toolbox.name" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: view
{{- end }}
{{- range .Values.extraObjects }}
---
{{ tpl (toYaml .) $ }}
{{- end }}

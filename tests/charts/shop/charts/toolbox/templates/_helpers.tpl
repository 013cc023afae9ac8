{{- define "toolbox.name" -}}
  {{ .Release.Name }}-{{ .Chart.Name }}
{{- end }}

{{- define "toolbox.labels" }}
  {{- /* Trimmed on both sides. */ -}}
  {{- toYaml (merge (dict "region" .Values.global.region) (.Values.labels | default dict)) }}
{{- end }}

{{- define "toolbox.autoscaling" -}}
  {{ semverCompare ">=1.23-0" .Capabilities.KubeVersion.Version | ternary "autoscaling/v2" "autoscaling/v2beta2" }}
{{- end }}

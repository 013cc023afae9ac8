{{- if eq .Values.title "Closed" }}{{ fail "a shop must be open" }}{{ end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "toolbox.name" . }}
  labels: {{- include "toolbox.labels" . | nindent 4 }}
data:
  title: {{ required "a shop needs a title" .Values.title }}
  motto: {{ tpl .Values.motto . | quote }}
  maxBytes: {{ .Values.maxBytes | quote }}
  cachePort: {{ .Values.cachePort | default "none" | quote }}
  release: {{ toJson .Release | quote }}
  kubernetes: {{ .Capabilities.KubeVersion.Major | quote }}
  monitoring: {{ .Capabilities.APIVersions.Has "monitoring.example.com/v1/Monitor" | quote }}
  {{- (.Files.Glob "files/*").AsConfig | nindent 2 }}
  labels: |
    {{- range $key, $value := .Values.labels -}}
      {{/* White space around the engine's marks must be trimmed as it is without them. */}}
    {{ $key }}={{ $value }}
    {{- end }}

{{- define "windlass.selector" -}}
app.kubernetes.io/name: windlass
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "windlass.labels" -}}
{{ include "windlass.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. `windlass inspect --rbac` relies on the name. */}}
{{- define "windlass.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "windlass.labels" . | nindent 2 }}
{{- end }}

{{- define "windlass.webhookService" -}}
{{ .Release.Name }}-webhook
{{- end }}

{{/* Binds a role to the host: in one namespace or, with none, everywhere. */}}
{{- define "windlass.binding" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if .namespace }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ .root.Release.Name }}:{{ .role }}
  {{- with .namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels:
    {{- include "windlass.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .root.Release.Name }}:{{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ .root.Release.Name | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end }}

{{/* Not empty where the cluster gives each namespace its own user and group, and refuses any other. */}}
{{- define "windlass.isOpenShift" -}}
{{- $detected := .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- if kindIs "bool" .Values.openShift | ternary .Values.openShift $detected }}true{{ end }}
{{- end }}

{{/* Not empty unless the switch is unset or false, which some tools pass as text. */}}
{{- define "windlass.isOn" -}}
{{- if and . (ne (toString .) "false") }}true{{ end }}
{{- end }}

{{/* A value as text. Helm would print a long number, such as a date, with an exponent. */}}
{{- define "windlass.text" -}}
{{- kindIs "float64" . | ternary (toJson .) (toString .) }}
{{- end }}

{{/* A quantity in thousandths, or 0 if it is not one. */}}
{{- define "windlass.millis" -}}
{{- $units := dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 "Pi" 1125899906842624 "m" 1e-3 }}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) }}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit | default 1) 1000 | int64 }}
{{- end }}

{{/* Kubernetes refuses a request above the limit, and values that set only a limit may be below the default request. */}}
{{- define "windlass.resources" -}}
{{- $resources := .Values.resources | default dict | deepCopy }}
{{- range $name, $limit := $resources.limits }}
{{- $request := get ($resources.requests | default dict) $name }}
{{- if and $limit (gt (include "windlass.millis" $request | int64) (include "windlass.millis" $limit | int64)) }}
{{- $_ := set $resources.requests $name $limit }}
{{- end }}
{{- end }}
{{- toJson $resources }}
{{- end }}

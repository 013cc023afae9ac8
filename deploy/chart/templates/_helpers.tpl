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

{{/* A quantity of memory in bytes, or 0 if it is not one. */}}
{{- define "windlass.bytes" -}}
{{- $units := dict "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 "Pi" 1125899906842624 "m" 1e-3 }}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) }}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit | default 1) | int64 }}
{{- end }}

{{/* Kubernetes refuses a request above the limit, and values that set only a limit may be below the default request. */}}
{{- define "windlass.resources" -}}
{{- $resources := .Values.resources | default dict | deepCopy }}
{{- $limit := get ($resources.limits | default dict) "memory" }}
{{- $request := get ($resources.requests | default dict) "memory" }}
{{- if and $limit (gt (include "windlass.bytes" $request | int64) (include "windlass.bytes" $limit | int64)) }}
{{- $_ := set $resources.requests "memory" $limit }}
{{- end }}
{{- toJson $resources }}
{{- end }}

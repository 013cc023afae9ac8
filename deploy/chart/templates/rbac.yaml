apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}:host
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
rules:
  - apiGroups: [windlass.dev]
    resources: [plugins]
    verbs: [list, watch]
  - apiGroups: [windlass.dev]
    resources: [plugins, plugins/status]
    verbs: [patch]
    {{- with .Values.plugins.names }}
    resourceNames: {{ toJson . }}
    {{- end }}
  # To check who asks at the admin address.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
{{ include "windlass.binding" (dict "root" . "kind" "ClusterRole" "role" "host") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}:state
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
rules:
  # Each plugin's record, and ConfigMap sources.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch]
  # Pull secrets.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  # The webhooks' authority.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [windlass-webhook]
    verbs: [create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
{{ include "windlass.binding" (dict "root" . "kind" "Role" "role" "state" "namespace" .Release.Namespace) }}
{{- /* These two are empty until roles from `windlass inspect --rbac` are applied. */}}
{{- range $scope := list "namespaced" "cluster" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Release.Name }}:plugins-{{ $scope }}
  labels:
    {{- include "windlass.labels" $ | nindent 4 }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        windlass.dev/aggregate-{{ $scope }}-to: {{ $.Release.Name | quote }}
{{- end }}
---
{{ include "windlass.binding" (dict "root" . "kind" "ClusterRole" "role" "plugins-cluster") }}
{{- range $namespace := .Values.namespaces | default (list "") | uniq }}
{{- if and $.Values.namespaces (not $namespace) }}
{{- fail "namespaces has an empty name" }}
{{- end }}
---
{{ include "windlass.binding" (dict "root" $ "kind" "ClusterRole" "role" "plugins-namespaced" "namespace" $namespace) }}
{{- end }}

{{- /*
What people may do with the windlass command line. Each role lets its holder get a token of an account that has no
permissions, and the host goes by whose token it is shown.
*/ -}}
{{- $everyone := list }}
{{- range $role, $value := dict "viewer" "viewers" "operator" "operators" "secret-reader" "secretReaders" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: windlass-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "windlass.labels" $ | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $.Release.Name }}:{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "windlass.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: {{ list "windlass-viewer" (print "windlass-" $role) | uniq | toJson }}
    verbs: [create]
{{- with get ($.Values.users | default dict) $value }}
{{- $everyone = concat $everyone . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $.Release.Name }}:{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "windlass.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "{{ $.Release.Name }}:{{ $role }}"}
subjects: {{ toJson . }}
{{- end }}
{{- end }}
{{- with $everyone }}
---
# So that they need not know the host's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $.Release.Name }}:finder
  labels:
    {{- include "windlass.labels" $ | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $.Release.Name }}:finder
  labels:
    {{- include "windlass.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $.Release.Name }}:finder"}
subjects: {{ uniq . | toJson }}
{{- end }}

{{- $policy := lookup "v1" "ConfigMap" .Release.Namespace "policy" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        checksum/keys: {{ include (print $.Template.BasePath "/keys.yaml") . | sha256sum }}
        checksum/session: {{ include (print $.Template.BasePath "/session.yaml") . | sha256sum }}
        rollme: {{ randAlphaNum 5 | quote }}
        started: {{ now | quote }}
        revision: {{ .Release.Revision | quote }}
        policy: {{ dig "data" "level" "none" $policy }}
    spec:
      containers: [{name: vault, image: {{ .Values.image | quote }}}]

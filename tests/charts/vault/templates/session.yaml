{{- $name := printf "%s-session" .Release.Name }}
{{- $live := lookup "v1" "Secret" .Release.Namespace $name }}
{{- if and .Release.IsUpgrade (not $live) }}{{ fail "an upgrade needs the session's key" }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/resource-policy: keep
data:
  key: {{ if $live }}{{ $live.data.key }}{{ else }}{{ randBytes 24 | b64enc }}{{ end }}

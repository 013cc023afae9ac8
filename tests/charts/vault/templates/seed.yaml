{{- $name := printf "%s-seed" .Release.Name }}
{{- if not (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
stringData:
  seed: {{ randAlphaNum 20 }}
{{- end }}

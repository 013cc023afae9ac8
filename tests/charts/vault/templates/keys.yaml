{{- $root := randAlphaNum 16 }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-keys
stringData:
  username: admin
  {{- if .Values.audit }}
  audit: {{ include "vault.password" . }}
  {{- end }}
  {{- range .Values.users }}
  {{ . }}: {{ include "vault.password" $ }}
  {{- end }}
  root: {{ $root }}
  url: sql://root:{{ $root }}@{{ .Values.host }}/vault
  hashed: {{ randAlphaNum 16 | sha256sum }}
  id: {{ uuidv4 }}
  pin: {{ randInt 100000 999999 | quote }}
  strong: {{ printf "%s%s" (randNumeric 4) (randAscii 12) | shuffle | quote }}

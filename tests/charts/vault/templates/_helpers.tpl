{{- define "vault.password" -}}
{{ randAlphaNum 16 }}
{{- end }}

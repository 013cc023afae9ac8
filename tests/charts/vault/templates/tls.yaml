{{- if .Values.tls }}
{{- $ca := genCA "vault" 365 }}
{{- $certificate := genSignedCert .Values.host nil (list .Values.host) 100 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-tls
data:
  ca.crt: {{ $ca.Cert | b64enc }}
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
{{- end }}

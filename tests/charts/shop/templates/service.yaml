# Only a comment.
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "toolbox.name" . }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: {{- toYaml .Values.ports | nindent 4 }}

apiVersion: v1
kind: Service
metadata:
  name: {{ include "windlass.webhookService" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
spec:
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
  selector:
    {{- include "windlass.selector" . | nindent 4 }}

{{- $flow := .Values.flowSchema | default dict }}
{{- if $flow.enabled }}
# Otherwise a lease renewal queues with the host's writes, and a replica that is only busy loses its plugins.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ .Release.Name }}-leases
  labels:
    {{- include "windlass.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration:
    name: {{ $flow.priorityLevel | default "leader-election" | quote }}
  matchingPrecedence: {{ $flow.matchingPrecedence | default 1000 }}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: {{ .Release.Name | quote }}
            namespace: {{ .Release.Namespace | quote }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: ["*"]
          namespaces: [{{ .Release.Namespace | quote }}]
{{- end }}

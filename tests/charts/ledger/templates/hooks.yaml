{{- include "ledger.job" (dict "name" "a-migrate" "events" "pre-install,pre-upgrade" "weight" 10 "policy" "hook-succeeded") }}
{{- include "ledger.job" (dict "name" "z-create" "events" "pre-install" "weight" 9) }}
{{- include "ledger.job" (dict "name" "announce" "events" "post-install, post-upgrade") }}
{{- include "ledger.job" (dict "name" "back-up" "events" "pre-delete") }}
{{- include "ledger.job" (dict "name" "sweep" "events" "post-delete") }}
{{- include "ledger.job" (dict "name" "undo" "events" "pre-rollback") }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: migrator
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "-5"
    helm.sh/hook-delete-policy: hook-succeeded
{{- if .Release.IsInstall }}
---
apiVersion: v1
kind: Secret
metadata:
  name: owner
  annotations:
    helm.sh/hook: pre-install
stringData:
  password: {{ randAlphaNum 16 }}
{{- end }}

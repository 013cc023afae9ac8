# A Job for each turn, the latest one only after a gap, and none again once it is pruned or deleted.
apiVersion: cron.windlass.dev/v1
kind: Task
metadata: {name: report}
spec:
  schedule: "*/5 * * * *"
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: "busybox:1.37"}]
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - wait: 5m
    - merge: {kind: Task, metadata: {name: report}, spec: {suspend: true, jobTemplate: {spec: {backoffLimit: 2}}}}
    - wait: 17m
    - merge: {kind: Task, metadata: {name: report}, spec: {suspend: false}}
    - delete: {kind: Job, metadata: {name: report-29453780}}

# Written and stored in v2, edited in both versions, and run at 07:00 in Berlin.
apiVersion: cron.windlass.dev/v2
kind: Task
metadata: {name: report}
spec:
  schedule: {minute: "0", hour: "6"}
  timeZone: Europe/Berlin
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
  config: {storage: v2}
  steps:
    - merge: {apiVersion: cron.windlass.dev/v1, kind: Task, metadata: {name: report}, spec: {schedule: "@daily"}}
    - merge: {apiVersion: cron.windlass.dev/v2, kind: Task, metadata: {name: report}, spec: {schedule: {hour: "7"}}}
    - wait: 6h

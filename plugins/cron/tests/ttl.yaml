# A finished Job gets its template's TTL, and is not made again when it expires.
apiVersion: cron.windlass.dev/v1
kind: Task
metadata: {name: report}
spec:
  schedule: "@hourly"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: report, image: "busybox:1.37"}]
      ttlSecondsAfterFinished: 60
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - wait: 1h
    - wait: 1m
    - delete: {kind: Job, metadata: {name: report-29453820}}

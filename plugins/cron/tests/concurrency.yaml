# Forbid waits for the active Job, whose failure does not stall the Task. Replace deletes it.
apiVersion: cron.windlass.dev/v1
kind: Task
metadata: {name: report}
spec:
  schedule: "@hourly"
  concurrencyPolicy: Forbid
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
  autoReady: false
  steps:
    - wait: 1h
    - wait: 1h
    - merge:
        kind: Job
        metadata: {name: report-29453820}
        status: {conditions: [{type: Failed, status: "True"}]}
    - merge: {kind: Task, metadata: {name: report}, spec: {concurrencyPolicy: Replace}}
    - wait: 1h

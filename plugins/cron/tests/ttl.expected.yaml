admission:
- "Task default/report: default spec.concurrencyPolicy: \"Allow\""
- "Task default/report: default spec.failedJobsHistoryLimit: 1"
- "Task default/report: default spec.successfulJobsHistoryLimit: 3"
- "Task default/report: default spec.suspend: false"
parents:
  Task default/report: Ready; again in 1h
---
step: wait 1h
parents:
  Task default/report: Ready; again in 1h
writes:
- create Job default/report-29453820
- update Job default/report-29453820
objects:
- apiVersion: batch/v1
  kind: Job
  metadata:
    annotations:
      cron.windlass.dev/ttl-seconds: "60"
    name: report-29453820
    namespace: default
  spec:
    template:
      spec:
        containers:
        - image: busybox:1.37
          name: report
        restartPolicy: Never
    ttlSecondsAfterFinished: 60
- apiVersion: cron.windlass.dev/v1
  kind: Task
  metadata:
    name: report
    namespace: default
  status:
    lastScheduleTime: "2026-01-01T01:00:00Z"
    lastSuccessfulTime: "2026-01-01T01:00:00Z"
---
step: wait 1m
parents:
  Task default/report: Ready; again in 59m
---
step: delete Job default/report-29453820
parents:
  Task default/report: Ready; again in 59m

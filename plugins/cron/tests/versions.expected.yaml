admission:
- "Task default/report: default spec.concurrencyPolicy: \"Allow\""
- "Task default/report: default spec.failedJobsHistoryLimit: 1"
- "Task default/report: default spec.successfulJobsHistoryLimit: 3"
- "Task default/report: default spec.suspend: false"
parents:
  Task default/report: Ready; again in 5h
---
step: merge Task default/report
parents:
  Task default/report: Ready; again in 23h
---
step: merge Task default/report
parents:
  Task default/report: Ready; again in 6h
---
step: wait 6h
parents:
  Task default/report: Ready; again in 1day
writes:
- create Job default/report-29454120
objects:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: report-29454120
    namespace: default
  spec:
    template:
      spec:
        containers:
        - image: busybox:1.37
          name: report
        restartPolicy: Never
- apiVersion: cron.windlass.dev/v1
  kind: Task
  metadata:
    name: report
    namespace: default
  status:
    lastScheduleTime: "2026-01-01T06:00:00Z"
    lastSuccessfulTime: "2026-01-01T06:00:00Z"

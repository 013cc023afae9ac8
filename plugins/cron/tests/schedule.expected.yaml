admission:
- "Task default/report: default spec.concurrencyPolicy: \"Allow\""
- "Task default/report: default spec.failedJobsHistoryLimit: 1"
- "Task default/report: default spec.suspend: false"
parents:
  Task default/report: Ready; again in 5m
---
step: wait 5m
parents:
  Task default/report: Ready; again in 5m
writes:
- create Job default/report-29453765
objects:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: report-29453765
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
    lastScheduleTime: "2026-01-01T00:05:00Z"
    lastSuccessfulTime: "2026-01-01T00:05:00Z"
---
step: merge Task default/report
parents:
  Task default/report: Ready
---
step: wait 17m
parents:
  Task default/report: Ready
---
step: merge Task default/report
parents:
  Task default/report: Ready; again in 3m
writes:
- create Job default/report-29453780
- delete Job default/report-29453765
objects:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: report-29453780
    namespace: default
  spec:
    backoffLimit: 2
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
    lastScheduleTime: "2026-01-01T00:20:00Z"
    lastSuccessfulTime: "2026-01-01T00:20:00Z"
---
step: delete Job default/report-29453780
parents:
  Task default/report: Ready; again in 3m

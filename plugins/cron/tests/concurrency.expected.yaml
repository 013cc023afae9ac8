admission:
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
objects:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: report-29453820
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
    active:
    - report-29453820
    lastScheduleTime: "2026-01-01T01:00:00Z"
---
step: wait 1h
parents:
  Task default/report: Ready; again in 1h
---
step: merge Job default/report-29453820
parents:
  Task default/report: Ready; again in 1h
writes:
- create Job default/report-29453880
objects:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: report-29453880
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
    active:
    - report-29453880
    lastScheduleTime: "2026-01-01T02:00:00Z"
---
step: merge Task default/report
parents:
  Task default/report: Ready; again in 1h
---
step: wait 1h
parents:
  Task default/report: Ready; again in 1h
writes:
- delete Job default/report-29453880
- create Job default/report-29453940
objects:
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: report-29453940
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
    active:
    - report-29453940
    lastScheduleTime: "2026-01-01T03:00:00Z"

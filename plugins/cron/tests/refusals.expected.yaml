admission:
- "Task default/report: default spec.concurrencyPolicy: \"Allow\""
- "Task default/report: default spec.failedJobsHistoryLimit: 1"
- "Task default/report: default spec.successfulJobsHistoryLimit: 3"
- "Task default/report: default spec.suspend: false"
parents:
  Task default/report: Ready; again in 1h
---
step: refused Task default/report
admission:
- "Task default/report: refused: spec.schedule: is not a schedule: five cron fields, each within its range, or a macro such as @hourly"
parents:
  Task default/report: Ready; again in 1h
---
step: refused Task default/report
admission:
- "Task default/report: refused: spec.schedule: is not a schedule: five cron fields, each within its range, or a macro such as @hourly"
parents:
  Task default/report: Ready; again in 1h
---
step: refused Task default/report
admission:
- "Task default/report: refused: spec.timeZone: unknown time zone \"Mars/Olympus\""
parents:
  Task default/report: Ready; again in 1h
---
step: refused Task default/report
admission:
- "Task default/report: refused: spec.failedJobsHistoryLimit: must not be negative"
parents:
  Task default/report: Ready; again in 1h
---
step: refused Task default/a-name-that-leaves-no-room-for-the-time-of-a-run-in-it
admission:
- "Task default/a-name-that-leaves-no-room-for-the-time-of-a-run-in-it: default spec.concurrencyPolicy: \"Allow\""
- "Task default/a-name-that-leaves-no-room-for-the-time-of-a-run-in-it: default spec.failedJobsHistoryLimit: 1"
- "Task default/a-name-that-leaves-no-room-for-the-time-of-a-run-in-it: default spec.successfulJobsHistoryLimit: 3"
- "Task default/a-name-that-leaves-no-room-for-the-time-of-a-run-in-it: default spec.suspend: false"
- "Task default/a-name-that-leaves-no-room-for-the-time-of-a-run-in-it: refused: metadata.name: must be no more than 52 characters"
parents:
  Task default/report: Ready; again in 1h

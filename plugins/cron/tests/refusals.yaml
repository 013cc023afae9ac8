# Each refusal names its field, in whichever version the Task is written.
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
---
apiVersion: windlass.dev/v1alpha1
kind: Case
spec:
  steps:
    - refused:
        message: spec.schedule
        merge: {apiVersion: cron.windlass.dev/v1, kind: Task, metadata: {name: report}, spec: {schedule: at noon}}
    - refused:
        message: spec.schedule
        merge: {apiVersion: cron.windlass.dev/v2, kind: Task, metadata: {name: report}, spec: {schedule: {hour: "24"}}}
    - refused:
        message: spec.timeZone
        merge: {kind: Task, metadata: {name: report}, spec: {timeZone: Mars/Olympus}}
    - refused:
        message: spec.failedJobsHistoryLimit
        merge: {kind: Task, metadata: {name: report}, spec: {failedJobsHistoryLimit: -1}}
    - refused:
        message: metadata.name
        create:
          apiVersion: cron.windlass.dev/v1
          kind: Task
          metadata: {name: a-name-that-leaves-no-room-for-the-time-of-a-run-in-it}
          spec:
            schedule: "@hourly"
            jobTemplate:
              spec:
                template:
                  spec:
                    restartPolicy: Never
                    containers: [{name: report, image: "busybox:1.37"}]

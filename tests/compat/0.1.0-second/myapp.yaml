apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata: {name: myapp}
spec:
  config: {}
  grants:
    rules: [{apiGroups: [""], resources: [secrets], verbs: [get]}]
    namespaces: ["*"]
    http: [{origin: "https://api.example.com", sign: aws-sigv4}]
  limits: {memory: 256Mi, timeout: 30s}
  shards: 1
  upgrade:
    gate: true
    maxFailingPercent: 0
    maxDeletedPercent: 10
    freeDeletes: 1
    firstBatch: 1
    pause: 0s
    batchTimeout: 10m
    approve: "3f9a1c07be52d4e6a810"
    waive: [TooManyDeletes]

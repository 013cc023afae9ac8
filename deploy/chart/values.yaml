image:
  # Where you pushed the image from `make image`. Required.
  repository: ""
  # Defaults to the chart's appVersion. A digest takes precedence. Quote a tag such as "1.10", which YAML reads as 1.1.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Replicas share the plugins between them.
replicas: 2

# Confines the host, and its roles, to these namespaces. Empty for the whole cluster.
namespaces: []

plugins:
  # Runs the Plugins with this windlass.dev/class label. Empty for those with none.
  class: ""
  # The only Plugins that the host may modify. Empty for all; set it when hosts share a cluster.
  names: []
  # Cosign public keys in PEM, by name. With any, only signed code runs.
  trustedKeys: {}
  # Registries to reach without TLS, as HOST[:PORT].
  plainHttp: []

# Who may use `windlass status`, `ui`, `approve` and the like with their own kubeconfig. Each is a list of RBAC subjects,
# such as {kind: Group, name: platform}.
users:
  viewers: []
  # They can also approve, roll back, adopt and uninstall.
  operators: []
  # They can also record a pass with its Secret data.
  secretReaders: []

# The volume for pulled and compiled plugins. With a persistentVolumeClaim, new Pods too start without the registry.
# Empty for an emptyDir.
cacheVolume: {}

# Use "[::]" in an IPv6 cluster.
bindAddress: 0.0.0.0

# A Secret with tls.crt, tls.key and ca.crt for RELEASE-webhook.NAMESPACE.svc, as from cert-manager.
# Empty for the host to make and rotate its own.
webhookCertificateSecret: ""

# An OTLP/HTTP collector, such as http://collector.monitoring:4318. Empty for no traces.
otlpEndpoint: ""

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For the selectors of your Prometheus.
  labels: {}

# The request covers the host and one compile of a large guest, which takes up to 700 MiB. A lower limit lowers it too.
# There is no memory limit, since the need grows with the objects that the plugins watch.
resources:
  requests: {cpu: 100m, memory: 1Gi}

# On OpenShift the Pod names no user or group, since the cluster assigns them. `auto` asks the cluster, which
# `helm template` cannot do: give that true.
openShift: auto

# Has the API server queue the host's lease requests apart from its writes.
flowSchema:
  enabled: false
  # An existing PriorityLevelConfiguration.
  priorityLevel: leader-election
  # The lowest that matches wins, and Kubernetes' own schema for service accounts has 9000.
  matchingPrecedence: 1000

serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

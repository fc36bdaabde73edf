image:
  repository: "" # Required.
  tag: "" # Default: the chart's appVersion.

# A Secret of yours, whose keys become every process's environment. It must hold PERDURE_DATABASE_URL and
# PERDURE_API_TOKEN, and may hold PGPASSWORD, PERDURE_TEMPORAL_API_KEY and whatever settings or agents name as ${NAME}.
secret: perdure
# A Secret whose keys become files in /etc/perdure, for temporal_ca, temporal_cert and temporal_key.
filesSecret: ""
# Further variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}

aws:
  region: ""
  # The RolePrefix output of deploy/cloudformation/memory.yaml. Empty: the pods get no AWS role.
  rolePrefix: ""

# perdure.yaml, with any key of docs/reference/settings.md.
settings:
  temporal_address: "" # Required.
  log_level: info
  # A model call may take 300 s, and one that is cut off is paid for twice. Pods get 20 s more than this to stop.
  drain_seconds: 310

worker:
  replicas: 2
  autoscaling: {enabled: true, minReplicas: 1, maxReplicas: 10, cpuPercent: 70}
  resources:
    requests: {cpu: 500m, memory: 1Gi}
    limits: {memory: 2Gi}

maintenance:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 1Gi}
    limits: {memory: 4Gi} # Erasure and expiry read all of a team's memories.

api:
  replicas: 2
  # With `writer`, the console can correct a memory.
  role: reader
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 2Gi}

# `nat serve`, in the writer's role. It has no authentication: see networkPolicy.natFrom.
nat:
  enabled: false
  replicas: 1
  config:
    workflow: {_type: perdure_coverage}
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 2Gi}

migration:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# Each pod's cache of EDGAR's documents and of embeddings, which keeps a file for settings.keep_cache_days. A pod that
# outgrows it is replaced.
cacheSize: 20Gi

networkPolicy:
  enabled: true
  # Who may connect, as NetworkPolicy peers. An empty list lets nobody in.
  apiFrom:
    - podSelector: {}
  natFrom: []
  monitorFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # HTTPS, mail, OTLP, PostgreSQL and Temporal. DNS is always allowed.
  egressPorts: [443, 587, 4318, 5432, 7233]

# A PodMonitor, and alerts.yaml as a PrometheusRule. Both need the Prometheus Operator.
monitoring:
  enabled: false
  labels: {} # Those that your Prometheus selects by.

nodeSelector: {}
tolerations: []

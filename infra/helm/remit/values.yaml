# docs/kubernetes.md says how to install this chart. Kafka, Redis and the blob store are yours.

# Your app, as module:attribute, and an image that holds it, built on infra/Dockerfile.
app: ""
image: ""
# Remit's namespace, which begins the name of every topic. It is not the Kubernetes namespace.
remitNamespace: ""
# Brokers as host:port, separated by commas.
kafka: ""
# Give one: an fsspec URL such as s3://bucket/remit, or the name of a ReadWriteMany claim.
blobs:
  url: ""
  claim: ""

# For every pod. Each workload below takes these keys too. Its `secrets`, `volumes`,
# `volumeMounts` and `egress` are added to these, and its other keys are merged over them.
all:
  # Secrets whose keys become variables. The chart makes none, so Helm never stores one.
  secrets: [remit-servers]
  env:
    REMIT_LOG_FORMAT: json
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  volumes: []
  volumeMounts: []
  # NetworkPolicy rules. A pod that has any may reach only those, DNS and the deciders.
  egress: []
  labels: {}
  annotations: {}
  # More of the pod's spec, such as serviceAccountName, nodeSelector or imagePullSecrets.
  pod: {}

decider:
  replicas: 2
  secrets: [remit-root]
  resources:
    requests: { cpu: "1", memory: 512Mi }
  storage:
    size: 10Gi
    className: ""

outbox:
  replicas: 2
  secrets: [remit-worker]
  # Whether it takes callbacks from receivers, behind a Service on port 8702.
  callbacks: false
  pod:
    # Allow the longest tool's timeout and 15 s, or a rollout leaves writes in doubt.
    terminationGracePeriodSeconds: 120

projector:
  replicas: 2

http:
  replicas: 2
  secrets: [remit-http]

# Copies sealed history to the blob store: see docs/archive.md. One replica is enough.
archiver:
  replicas: 0
  secrets: [remit-root]

# Runs `remit apply` after each install, upgrade and rollback.
apply:
  enabled: true
  secrets: [remit-admin]
  acceptLosses: []

doctor:
  schedule: "*/15 * * * *"  # "" for none
  strict: false

# Prints each partition's latest seal to the job's log, or keeps it in a claim.
seals:
  schedule: "7 * * * *"  # "" for none
  claim: ""

direct:
  enabled: true
  # A Secret with tls.crt and tls.key for *.DOMAIN, and ca.crt if its authority is private.
  secret: remit-direct-tls
  privateAuthority: true
  # If it is set, cert-manager makes that Secret, as in { name: internal, kind: ClusterIssuer }.
  issuer: {}
  # A decider's address is wss://POD.DOMAIN:8701. By default DOMAIN is that of their Service.
  domain: ""
  clusterDomain: cluster.local
  # For callers outside the cluster: a load balancer for each decider. It needs `domain`.
  loadBalancers:
    enabled: false
    annotations: {}

# Who may connect, as NetworkPolicy peers. An empty list admits nobody but Remit's own pods.
networkPolicy:
  enabled: true
  direct:
    - podSelector: {}  # every pod of this Kubernetes namespace
  http:
    - podSelector: {}
  callbacks: []
  monitor:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }

# A PodMonitor and a PrometheusRule, for the Prometheus operator.
prometheus:
  enabled: false
  labels: {}

# A ConfigMap with the dashboard, for Grafana's sidecar.
grafana:
  enabled: false
  labels: { grafana_dashboard: "1" }

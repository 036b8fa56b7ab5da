# docs/reference.md describes every value. `reserved-ip setup` prints the ones that an Azure install needs.

image:
  # Required: no image is published.
  repository: ''
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# azure or metallb. Only the settings of that name may be filled in.
provider: azure
# Required on Azure. All the clusters that are to have the same addresses share one name.
# environment: production
azure: {}
metallb: {}
# At least one.
#   For Azure:   default: {resourceGroup: my-ips}
#   For MetalLB: default: {addresses: [192.168.1.40-192.168.1.49]}
classes: {}

resyncSeconds: 300
logLevel: info
webhook:
  port: 9443
metrics:
  port: 8080
leaderElection:
  leaseSeconds: 15

crds:
  install: true

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

networkPolicy:
  enabled: false
  metricsFrom: []
  egress: [{}]

replicas: 2
resources:
  requests:
    cpu: 20m
    memory: 160Mi
  limits:
    memory: 256Mi
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
priorityClassName: ''
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}

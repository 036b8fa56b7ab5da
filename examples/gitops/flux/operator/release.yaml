# No chart or image is published. Push your own, and put them in place of registry.example.com.
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: reserved-ip
  namespace: reserved-ip
spec:
  url: oci://registry.example.com/charts/reserved-ip
  ref:
    tag: 0.2.0
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
  interval: 1h
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: reserved-ip
  namespace: reserved-ip
spec:
  chartRef:
    kind: OCIRepository
    name: reserved-ip
  interval: 10m
  values:
    image:
      repository: registry.example.com/reserved-ip
    # `reserved-ip setup` prints the rest.
    environment: production
    azure:
      clientID: 00000000-0000-0000-0000-000000000000
    classes:
      default:
        resourceGroup: my-ips

apiVersion: v2
name: reserved-ip
description: Gives a Service an address that outlives the Service and the cluster
type: application
version: 0.2.0
appVersion: 0.2.0
# The CRD's rules use CEL's IP library.
kubeVersion: '>=1.31.0-0'
keywords: [aks, azure, metallb, loadbalancer, static-ip]

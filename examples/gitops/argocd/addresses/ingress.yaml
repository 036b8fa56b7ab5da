apiVersion: v1
kind: Namespace
metadata:
  name: gateway
---
apiVersion: reservedip.io/v1alpha1
kind: ReservedIP
metadata:
  name: ingress
  namespace: gateway
spec: {}

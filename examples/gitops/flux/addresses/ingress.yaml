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
spec:
  # The Service that Istio makes for the Gateway, which it calls GATEWAY-CLASS.
  serviceNames: [web-approuting-istio]

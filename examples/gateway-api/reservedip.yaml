apiVersion: reservedip.io/v1alpha1
kind: ReservedIP
metadata:
  name: gateway
spec:
  # The Service that the Gateway's controller makes, in whose namespace the ReservedIP must be. Istio calls it
  # GATEWAY-CLASS, and puts it beside the Gateway. Envoy Gateway by default uses the controller's namespace.
  serviceNames: [web-istio]

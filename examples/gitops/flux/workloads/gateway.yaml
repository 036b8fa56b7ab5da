# The class is that of AKS's application routing: az aks update --enable-gateway-api --enable-app-routing-istio
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: web
  namespace: gateway
spec:
  gatewayClassName: approuting-istio
  infrastructure:
    annotations:
      # Azure would otherwise probe with a request for /, and pass no traffic unless a route answers it.
      service.beta.kubernetes.io/port_80_health-probe_protocol: tcp
  listeners:
    - name: http
      port: 80
      protocol: HTTP
      allowedRoutes:
        namespaces:
          from: All

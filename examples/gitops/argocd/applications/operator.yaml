# No chart or image is published. Push your own, and put them in place of registry.example.com.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: reserved-ip
  namespace: argocd
  annotations:
    argocd.argoproj.io/sync-wave: '0'
spec:
  project: default
  source:
    repoURL: registry.example.com/charts
    chart: reserved-ip
    targetRevision: 0.2.0
    helm:
      valuesObject:
        image:
          repository: registry.example.com/reserved-ip
        # `reserved-ip setup` prints the rest.
        environment: production
        azure:
          clientID: 00000000-0000-0000-0000-000000000000
        classes:
          default:
            resourceGroup: my-ips
  destination:
    server: https://kubernetes.default.svc
    namespace: reserved-ip
  syncPolicy:
    automated:
      prune: true
      selfHeal: true
    syncOptions:
      - CreateNamespace=true

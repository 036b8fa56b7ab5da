# What plan reads in a cluster on Azure. Replace the zeros with the object id of the workflow's identity.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: reserved-ip-planner
rules:
  - apiGroups: [reservedip.io]
    resources: [reservedips]
    verbs: [list]
  - apiGroups: ['']
    resources: [services, nodes]
    verbs: [list]
  # These two show the cluster's IP families.
  - apiGroups: ['']
    resources: [services]
    resourceNames: [kubernetes]
    verbs: [get]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    resourceNames: [kubernetes]
    verbs: [get]
  # This shows the chart's namespace.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: [reserved-ip]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: reserved-ip-planner
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reserved-ip-planner }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 00000000-0000-0000-0000-000000000000 }
---
# The chart's settings.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: reserved-ip-planner
  namespace: reserved-ip
rules:
  - apiGroups: ['']
    resources: [configmaps]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: reserved-ip-planner
  namespace: reserved-ip
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: reserved-ip-planner }
subjects:
  - { apiGroup: rbac.authorization.k8s.io, kind: User, name: 00000000-0000-0000-0000-000000000000 }

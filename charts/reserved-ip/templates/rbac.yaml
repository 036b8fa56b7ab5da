{{- $name := include "reserved-ip.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "reserved-ip.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [reservedip.io]
    resources: [reservedips]
    verbs: [get, list, watch, patch]
  - apiGroups: [reservedip.io]
    resources: [reservedips/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs]
    resourceNames: [kubernetes]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [list, watch, patch]
  {{- if eq .Values.provider "azure" }}
  # A Node shows the subscription, the region and the node resource group.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # Its age tells this cluster's addresses from those that an earlier one of the same name left behind.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # The cloud provider's events say why a Service is pending.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  {{- else }}
  # A node's own address is refused. Nodes and endpoints also say why an address is not announced.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Not in the Role, which goes with MetalLB's namespace: the operator must still start then, and say what is missing.
  - apiGroups: [metallb.io]
    resources: [ipaddresspools, l2advertisements, servicel2statuses, servicebgpstatuses]
    verbs: [list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "reserved-ip.metadata" . | nindent 2 }}
rules:
  # RBAC cannot limit a create to one name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-webhook]
    verbs: [list, watch, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
{{- range $kind, $metadata := dict "ClusterRole" "reserved-ip.clusterMetadata" "Role" "reserved-ip.metadata" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include $metadata $ | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}

{{- define "reserved-ip.webhookTarget" -}}
admissionReviewVersions: [v1]
sideEffects: None
# The operator adds caBundle.
clientConfig:
  {{- if .Values.webhook.url }}
  url: {{ printf "%s/mutate" (trimSuffix "/" .Values.webhook.url) | quote }}
  {{- else }}
  service:
    name: {{ include "reserved-ip.name" . }}
    namespace: {{ .Release.Namespace | quote }}
    path: /mutate
    port: 443
  {{- end }}
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [services, services/status]
    scope: Namespaced
{{- end }}

{{/* Whether the Service itself shows that it is ours. One that is only named does not, until the webhook has marked it. */}}
{{- define "reserved-ip.serviceIsOurs" -}}
{{- $groups := list }}
{{- range .Values.classes }}
{{- with .resourceGroup }}
{{- $groups = append $groups (lower .) }}
{{- end }}
{{- end -}}
[object, oldObject].exists(service, service != null && (
service.metadata.?annotations[?'reservedip.io/name'].hasValue()
|| service.metadata.?annotations[?'reservedip.io/binding'].hasValue()
{{- if eq .Values.provider "metallb" }}
|| service.metadata.?labels[?'reservedip.io/pool'].hasValue()
|| ['metallb.io/address-pool', 'metallb.universe.tf/address-pool'].exists(key,
service.metadata.?annotations[?key].orValue('').startsWith('reserved-ip-'))
{{- end }}
{{- if $groups }}
|| service.metadata.?annotations[?'service.beta.kubernetes.io/azure-load-balancer-resource-group'].orValue('').trim().lowerAscii()
in {{ $groups | uniq | sortAlpha | toJson }}
{{- end }}
))
|| {{ (.Files.Get "files/match-conditions.json" | fromJson).misspeltKey }}
{{- end }}

{{- define "reserved-ip.bindingIsTouched" -}}
- name: load-balancer
  expression: object.spec.type == 'LoadBalancer'
{{- if eq .Values.provider "azure" }}
# A Service that is stuck while being deleted is freed by removing its binding, which must not be undone. A replace
# from a manifest has no timestamp, and does come to the webhook, since it would drop the cloud provider's finalizer.
- name: not-being-deleted
  expression: oldObject == null || !has(object.metadata.deletionTimestamp)
{{- end }}
- name: touches-the-binding
  expression: >-
    oldObject == null || oldObject.spec.type != 'LoadBalancer'
    {{- range get (.Files.Get "files/match-conditions.json" | fromJson).changedField .Values.provider }}
    || {{ . }}
    {{- end }}
    || (has(object.spec.ipFamilies) && object.spec.?ipFamilies != oldObject.spec.?ipFamilies)
    || (has(object.spec.ipFamilyPolicy) && object.spec.?ipFamilyPolicy != oldObject.spec.?ipFamilyPolicy)
{{- end }}

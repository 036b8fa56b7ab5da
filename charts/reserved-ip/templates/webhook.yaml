{{- $groups := list }}
{{- range .Values.classes }}
{{- with .resourceGroup }}
{{- $groups = append $groups (lower .) }}
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "reserved-ip.clusterMetadata" . | nindent 2 }}
  {{- if eq .Values.provider "azure" }}
  annotations:
    # AKS would otherwise add a selector that hides its own namespaces, and Helm and Argo CD would see a conflict.
    admissions.enforcer/disabled: "true"
  {{- end }}
webhooks:
  - name: services.reservedip.io
    # A claim that got past the webhook would be given a wrong address. The match conditions keep all else out of its way.
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    timeoutSeconds: 10
    {{- include "reserved-ip.webhookTarget" . | nindent 4 }}
    matchConditions:
      - name: ours
        expression: >-
          [object, oldObject].exists(service, service != null && (
          service.metadata.?annotations[?'reservedip.io/name'].hasValue()
          || service.metadata.?annotations[?'reservedip.io/binding'].hasValue()
          || service.metadata.?annotations[?'reservedip.io/adoption'].hasValue()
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
      {{- include "reserved-ip.bindingIsTouched" . | nindent 6 }}
  {{- if eq .Values.provider "azure" }}
  # A group that has left the classes may still hold reserved IPs, and the cluster keeps its grant there. Only the
  # operator knows which groups those are. Most Services that get here are not ours, so this one fails open.
  - name: former-groups.reservedip.io
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "reserved-ip.webhookTarget" . | nindent 4 }}
    matchConditions:
      - name: names-another-group
        expression: >-
          !object.metadata.?annotations[?'reservedip.io/binding'].hasValue()
          && !(object.metadata.?annotations[?'service.beta.kubernetes.io/azure-load-balancer-resource-group'].orValue('').trim().lowerAscii()
          in {{ append $groups "" | uniq | sortAlpha | toJson }})
      {{- include "reserved-ip.bindingIsTouched" . | nindent 6 }}
  {{- end }}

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
          {{- include "reserved-ip.serviceIsOurs" . | nindent 10 }}
      {{- include "reserved-ip.bindingIsTouched" . | nindent 6 }}
  # Only the operator can tell whether a ReservedIP names one of the other Services, an address remembers it, or it asks
  # for a reserved IP in a group that has left the classes. Most are not ours, so this one fails open. The admission
  # policy then stops a named Service.
  - name: other-services.reservedip.io
    failurePolicy: Ignore
    timeoutSeconds: 2
    {{- include "reserved-ip.webhookTarget" . | nindent 4 }}
    matchConditions:
      - name: not-ours
        expression: >-
          !({{- include "reserved-ip.serviceIsOurs" . | nindent 10 }})
      {{- include "reserved-ip.bindingIsTouched" . | nindent 6 }}

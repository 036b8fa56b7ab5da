# The webhook marks each named Service, but fails open on Services that do not show that they are ours. This policy runs
# in the API server, so while the operator is down it denies the named ones and no others.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "reserved-ip.clusterMetadata" . | nindent 2 }}
spec:
  # A missing CRD must not stop every Service.
  failurePolicy: Ignore
  paramKind:
    apiVersion: reservedip.io/v1alpha1
    kind: ReservedIP
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [services]
  matchConditions:
    - name: becomes-an-unmarked-load-balancer
      expression: >-
        object.spec.type == 'LoadBalancer'
        && (oldObject == null || oldObject.spec.type != 'LoadBalancer')
        && !object.metadata.?annotations[?'reservedip.io/binding'].hasValue()
  validations:
    - expression: "!(object.metadata.name in params.spec.?serviceNames.orValue([]))"
      reason: Forbidden
      messageExpression: >-
        'ReservedIP ' + params.metadata.name + ' names this Service, and the webhook of reserved-ip has not bound it, '
        + 'so it would get another address. Check that the operator runs, and try again.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "reserved-ip.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ include "reserved-ip.name" . }}
  validationActions: [Deny]
  # With no namespace here, the parameters are the ReservedIPs of the Service's own.
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow

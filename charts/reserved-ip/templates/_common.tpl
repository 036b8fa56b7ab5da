{{/* Fixed, whatever the release is called: a cluster has one operator, and its federated credential names this account. */}}
{{- define "reserved-ip.name" -}}
reserved-ip
{{- end }}

{{- define "reserved-ip.selectorLabels" -}}
app.kubernetes.io/name: {{ include "reserved-ip.name" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "reserved-ip.labels" -}}
{{ include "reserved-ip.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | quote }}
{{- end }}

{{- define "reserved-ip.clusterMetadata" -}}
name: {{ include "reserved-ip.name" . }}
labels:
  {{- include "reserved-ip.labels" . | nindent 2 }}
{{- end }}

{{- define "reserved-ip.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "reserved-ip.clusterMetadata" . }}
{{- end }}

{{- define "reserved-ip.image" -}}
{{- $repository := required "image.repository is required: no image is published, so build and push one from the Dockerfile" .Values.image.repository }}
{{- if .Values.image.digest }}
{{- printf "%s@%s" $repository .Values.image.digest }}
{{- else }}
{{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- end }}
{{- end }}

{{- define "reserved-ip.config" -}}
{{- if not .Values.classes }}
{{- fail "classes needs at least one class, such as default. For Azure, `reserved-ip setup` prints the values. For MetalLB, set classes.default.addresses." }}
{{- end }}
{{- if and (eq .Values.provider "azure") (not .Values.environment) }}
{{- fail "environment is required. It is a name such as production, which all the clusters that are to have the same addresses share. It keeps any other cluster, such as staging, from taking them while those are down." }}
{{- end }}
{{- $config := pick .Values "provider" "environment" "classes" "resyncSeconds" "logLevel" "bindAddress" "webhook" "metrics" "leaderElection" }}
{{- $_ := set $config "installation" (dict "name" (include "reserved-ip.name" .) "namespace" .Release.Namespace) }}
{{- $settings := omit (get .Values .Values.provider | default dict) "clientID" "tenantID" "credentialsSecret" }}
{{- toYaml (set $config .Values.provider $settings) }}
{{- end }}

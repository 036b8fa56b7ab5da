{{- $azure := ternary .Values.azure dict (eq .Values.provider "azure") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "reserved-ip.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "reserved-ip.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "reserved-ip.labels" . | nindent 8 }}
        {{- if $azure.clientID }}
        azure.workload.identity/use: "true"
        {{- end }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # The configuration and the identity are read once, so a change to either must replace the Pods.
        checksum/config: {{ print (include "reserved-ip.config" .) $azure.clientID $azure.tenantID | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "reserved-ip.name" . }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: {{ include "reserved-ip.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/reserved-ip/config.yaml]
          {{- with $azure.credentialsSecret }}
          envFrom:
            - secretRef:
                name: {{ . | quote }}
          {{- end }}
          env:
            # glibc would keep the memory that each of Node's helper threads has freed, about 10 MiB in all.
            - { name: MALLOC_ARENA_MAX, value: "1" }
            # It would also stop giving large blocks back, once it has seen one freed.
            - { name: MALLOC_MMAP_THRESHOLD_, value: "131072" }
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - name: webhook
              containerPort: {{ .Values.webhook.port }}
            - name: metrics
              containerPort: {{ .Values.metrics.port }}
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          lifecycle:
            # The API server goes on calling the webhook until it learns that this Pod is leaving.
            preStop:
              sleep: { seconds: 5 }
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/reserved-ip
              readOnly: true
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "reserved-ip.name" . }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "reserved-ip.selectorLabels" . | nindent 14 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}

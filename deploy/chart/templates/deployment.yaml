{{- $repository := required "set image.repository to where you pushed the image from `make image`" .Values.image.repository -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # An old Pod stays until its successor has pulled and compiled the plugins.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "windlass.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := include "windlass.labels" . | fromYaml }}
        {{- range $key, $value := merge $labels (.Values.podLabels | default dict) }}
        {{ quote $key }}: {{ include "windlass.text" $value | quote }}
        {{- end }}
      annotations:
        # The keys are read at start-up.
        checksum/trusted-keys: {{ toJson .Values.plugins.trustedKeys | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      securityContext:
        runAsNonRoot: true
        {{- if not (include "windlass.isOpenShift" .) }}
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        {{- end }}
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: windlass
          {{- if .Values.image.digest }}
          image: "{{ $repository }}@{{ .Values.image.digest }}"
          {{- else }}
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion | include "windlass.text" }}"
          {{- end }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --plugin-resources
            - --leader-elect
            - --log-format=json
            - "--admin-addr={{ .Values.bindAddress }}:8080"
            - "--webhook-addr={{ .Values.bindAddress }}:9443"
            - --webhook-service={{ include "windlass.webhookService" . }}
            {{- if .Values.webhookCertificateSecret }}
            - --webhook-cert-dir=/etc/windlass/webhook
            {{- end }}
            - --state-namespace={{ .Release.Namespace }}
            {{- with .Values.namespaces }}
            - --namespaces={{ uniq . | join "," }}
            {{- end }}
            {{- with .Values.plugins.class }}
            - --plugin-class={{ include "windlass.text" . }}
            {{- end }}
            {{- range $name, $_ := .Values.plugins.trustedKeys }}
            - --trusted-key=/etc/windlass/keys/{{ $name }}
            {{- end }}
            {{- range .Values.plugins.plainHttp }}
            - {{ printf "--plain-http=%s" . | quote }}
            {{- end }}
            {{- with .Values.otlpEndpoint }}
            - {{ printf "--otlp-endpoint=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ include "windlass.text" . | quote }}
            {{- end }}
          env:
            - {name: WINDLASS_CACHE_DIR, value: /var/cache/windlass}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
            - {name: webhook, containerPort: 9443}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ include "windlass.resources" . }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/windlass}
            {{- if .Values.plugins.trustedKeys }}
            - {name: keys, mountPath: /etc/windlass/keys, readOnly: true}
            {{- end }}
            {{- if .Values.webhookCertificateSecret }}
            - {name: webhook-certificate, mountPath: /etc/windlass/webhook, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cache
          {{- .Values.cacheVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
        {{- if .Values.plugins.trustedKeys }}
        - name: keys
          secret: {secretName: {{ .Release.Name }}-trusted-keys}
        {{- end }}
        {{- with .Values.webhookCertificateSecret }}
        - name: webhook-certificate
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "windlass.selector" . | nindent 14 }}
      {{- range $key, $value := pick .Values "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "windlass.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "windlass.selector" . | nindent 6 }}
{{- with .Values.plugins.trustedKeys }}
---
# Public, but kept in a Secret since the host may write the ConfigMaps of this namespace.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $.Release.Name }}-trusted-keys
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "windlass.labels" $ | nindent 4 }}
data:
  {{- range $name, $pem := . }}
  {{ quote $name }}: {{ b64enc $pem }}
  {{- end }}
{{- end }}

{{/* The pod template of any workload. It takes (list $ WORKLOAD COMMAND). */}}
{{- define "remit.pod" -}}
{{- $top := index . 0 }}
{{- $name := index . 1 }}
{{- $own := include "remit.values" (list $top $name) | fromYaml }}
{{- $isRole := hasKey $own "replicas" }}
{{- $direct := $top.Values.direct }}
{{- $listens := and $direct.enabled (eq $name "decider") }}
{{- $trusts := and $direct.enabled $direct.privateAuthority }}
{{- $seals := ternary $top.Values.seals.claim "" (eq $name "seals") -}}
metadata:
  labels:
    {{- include "remit.selector" (list $top $name) | nindent 4 }}
    {{- with $own.labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with $own.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- $spec := include "remit.spec" (list $top $name $isRole) | fromYaml }}
  {{- range $key, $value := $own.pod }}{{ $_ := set $spec $key $value }}{{ end }}
  {{- toYaml $spec | nindent 2 }}
  containers:
    - name: remit
      image: {{ required "Set `image` to one that holds your app." $top.Values.image | quote }}
      command: {{ index . 2 | toJson }}
      envFrom:
        {{- range $own.secrets }}
        - secretRef: { name: {{ quote . }} }
        {{- end }}
      env: {{- include "remit.env" (list $top $name $own) | nindent 8 }}
      resources: {{- toYaml $own.resources | nindent 8 }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: { drop: [ALL] }
      terminationMessagePolicy: FallbackToLogsOnError
      {{- if $isRole }}
      ports:
        - { name: monitor, containerPort: 8703 }
        {{- if $listens }}
        - { name: direct, containerPort: 8701 }
        {{- else if eq $name "http" }}
        - { name: http, containerPort: 8700 }
        {{- else if $own.callbacks }}
        - { name: callbacks, containerPort: 8702 }
        {{- end }}
      startupProbe:
        httpGet: { path: /health, port: monitor }
        periodSeconds: 2
        failureThreshold: 90
      livenessProbe:
        httpGet: { path: /health, port: monitor }
        timeoutSeconds: 5
        failureThreshold: 6
      # Three failures outlast the election of a new leader in Kafka, which every replica would feel.
      readinessProbe:
        httpGet: { path: /ready, port: monitor }
        periodSeconds: 5
        timeoutSeconds: 8
        failureThreshold: 3
      {{- end }}
      {{- if or (eq $name "http") $own.callbacks }}
      # Requests keep coming until every node has heard that the pod is going.
      lifecycle:
        preStop:
          sleep: { seconds: 5 }
      {{- end }}
      volumeMounts:
        - { name: home, mountPath: /var/lib/remit/home }
        - { name: tmp, mountPath: /tmp }
        {{- if $top.Values.blobs.claim }}
        - { name: blobs, mountPath: /var/lib/remit/blobs }
        {{- end }}
        {{- if or $listens $trusts }}
        - { name: tls, mountPath: /var/lib/remit/tls, readOnly: true }
        {{- end }}
        {{- if $seals }}
        - { name: seals, mountPath: /var/lib/remit/seals }
        {{- end }}
        {{- with $own.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - { name: tmp, emptyDir: {} }
    {{- if ne $name "decider" }}
    - { name: home, emptyDir: {} }
    {{- end }}
    {{- with $top.Values.blobs.claim }}
    - { name: blobs, persistentVolumeClaim: { claimName: {{ quote . }} } }
    {{- end }}
    {{- if or $listens $trusts }}
    - name: tls
      secret:
        secretName: {{ required "The direct route needs TLS. Set `direct.secret`." $direct.secret | quote }}
        items:
          {{- if $trusts }}
          - { key: ca.crt, path: ca.crt }
          {{- end }}
          {{- if $listens }}
          - { key: tls.crt, path: tls.crt }
          - { key: tls.key, path: tls.key }
          {{- end }}
    {{- end }}
    {{- with $seals }}
    - { name: seals, persistentVolumeClaim: { claimName: {{ quote . }} } }
    {{- end }}
    {{- with $own.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}

{{/* What a workload's `pod` may replace. It takes (list $ WORKLOAD IS_ROLE). */}}
{{- define "remit.spec" -}}
automountServiceAccountToken: false
# Or a Service named remit-http would set REMIT_HTTP_PORT to a URL.
enableServiceLinks: false
terminationGracePeriodSeconds: 60
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- if last . }}
topologySpreadConstraints:
  - topologyKey: kubernetes.io/hostname
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: {{- include "remit.selector" (initial .) | nindent 8 }}
{{- else }}
restartPolicy: Never
{{- end }}
{{- end }}

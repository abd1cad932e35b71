{{- $name := include "remit.name" . }}
{{- $domain := include "remit.domain" . }}
{{- $direct := .Values.direct -}}
apiVersion: v1
kind: Service
metadata: {{- include "remit.metadata" (list . "decider") | nindent 2 }}
spec:
  clusterIP: None
  # A decider that is taking over one partition is not ready, but still serves its others.
  publishNotReadyAddresses: true
  selector: {{- include "remit.selector" (list . "decider") | nindent 4 }}
  ports:
    - { name: direct, port: 8701 }
{{- if $direct.enabled }}
{{- if and $direct.loadBalancers.enabled (not $direct.domain) }}
{{- fail "Callers outside the cluster cannot look up its names. Set `direct.domain`." }}
{{- end }}
{{- $addresses := list }}
{{- range $number := until (int .Values.decider.replicas) }}
{{- $pod := printf "%s-decider-%d" $name $number }}
{{- $addresses = append $addresses (printf "wss://%s.%s:8701" $pod $domain) }}
{{- if $direct.loadBalancers.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "remit.metadata" (list $ (printf "decider-%d" $number)) | nindent 2 }}
  annotations:
    external-dns.alpha.kubernetes.io/hostname: {{ $pod }}.{{ $domain }}
    {{- with $direct.loadBalancers.annotations }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local  # so that the network policy sees the caller's address
  publishNotReadyAddresses: true
  selector: { statefulset.kubernetes.io/pod-name: {{ $pod }} }
  ports:
    - { name: direct, port: 8701 }
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "remit.metadata" (list . "client") | nindent 2 }}
data:
  REMIT_ADDRESS: {{ join "," $addresses | quote }}
{{- with $direct.issuer }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "remit.metadata" (list $ "direct") | nindent 2 }}
spec:
  secretName: {{ quote $direct.secret }}
  dnsNames: ["*.{{ $domain }}"]
  issuerRef: {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}

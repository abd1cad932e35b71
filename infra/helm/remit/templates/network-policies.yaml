{{- $policy := .Values.networkPolicy }}
{{- $ours := dict "podSelector" (dict "matchLabels" (include "remit.labels" . | fromYaml)) }}
{{- $doors := dict
  "decider" (dict "8701" (append $policy.direct $ours))
  "http" (dict "8700" $policy.http)
  "outbox" (dict "8702" $policy.callbacks) }}
{{- range $name := list "decider" "outbox" "projector" "http" "archiver" "apply" "doctor" "seals" }}
{{- $own := include "remit.values" (list $ $name) | fromYaml }}
{{- if and (hasKey $own "replicas") (not $own.replicas) }}{{ continue }}{{ end }}
{{- if $policy.enabled }}
{{- $open := get $doors $name | default dict }}
{{- if hasKey $own "replicas" }}{{ $_ := set $open "8703" $policy.monitor }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "remit.metadata" (list $ $name) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "remit.selector" (list $ $name) | nindent 6 }}
  policyTypes: [Ingress{{ if $own.egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $peers := $open }}
    {{- /* A rule with no peers would admit everyone. */}}
    {{- if $peers }}
    - ports: [{ port: {{ $port }} }]
      from: {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
  {{- with $own.egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    - ports: [{ port: 8701 }]
      to:
        - podSelector:
            matchLabels: {{- include "remit.selector" (list $ "decider") | nindent 14 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- else if $own.egress }}
{{- fail "`egress` has no effect without `networkPolicy.enabled`." }}
{{- end }}
{{- end }}

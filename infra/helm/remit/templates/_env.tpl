{{/* A container's variables. It takes (list $ WORKLOAD ITS_VALUES). */}}
{{- define "remit.env" -}}
{{- $top := index . 0 }}
{{- $own := index . 2 }}
{{- $env := include "remit.settings" . | fromYaml }}
{{- range $name, $value := $own.env }}
  {{- if regexMatch "^REMIT_(KEY|AGENT_KEYS|HTTP_KEY|REDIS_SENTINELS|.*SECRETS?|.*PASSWORD)$" $name }}
    {{- fail (printf "%s is a secret. Put it in a Secret, and name that in `secrets`." $name) }}
  {{- end }}
  {{- if and (hasKey $env $name) (ne $name "REMIT_HTTP_HOST") }}
    {{- fail (printf "The chart sets %s itself. Take it out of `env`." $name) }}
  {{- end }}
  {{- /* Helm reads a number as a float, and would write a million as 1e+06. */}}
  {{- $_ := set $env $name (kindIs "float64" $value | ternary (int64 $value) $value) }}
{{- end -}}
- { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
- { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
{{- range $name, $value := $env }}
- { name: {{ quote $name }}, value: {{ quote $value }} }
{{- end }}
{{- end }}

{{- define "remit.settings" -}}
{{- $top := index . 0 }}
{{- $name := index . 1 }}
{{- $own := index . 2 }}
{{- $values := $top.Values }}
{{- if eq (empty $values.blobs.url) (empty $values.blobs.claim) }}
  {{- fail "Set one of `blobs.url` and `blobs.claim`: every pod must see the same blob store." }}
{{- end }}
{{- if and $values.blobs.url (not (regexMatch "^[a-z0-9]+://" $values.blobs.url) | or (hasPrefix "file:" $values.blobs.url)) }}
  {{- fail "`blobs.url` must be a store such as s3://bucket/remit. For a folder, set `blobs.claim`." }}
{{- end -}}
REMIT_NAMESPACE: {{ required "Set `remitNamespace` to the one that your keys were made in." $values.remitNamespace | quote }}
REMIT_KAFKA: {{ required "Set `kafka` to your brokers, as host:port." $values.kafka | quote }}
REMIT_BLOBS: {{ $values.blobs.url | default "/var/lib/remit/blobs" | quote }}
REMIT_HOME: /var/lib/remit/home
{{- if hasKey $own "replicas" }}
REMIT_MONITOR_HOST: $(POD_IP)
REMIT_MONITOR_PORT: "8703"
{{- end }}
{{- if eq $name "http" }}
REMIT_HTTP_HOST: 0.0.0.0  # `kubectl port-forward` comes in by loopback
REMIT_HTTP_PORT: "8700"
{{- end }}
{{- if $own.callbacks }}
REMIT_CALLBACK_HOST: $(POD_IP)
REMIT_CALLBACK_PORT: "8702"
{{- end }}
{{- if not $values.direct.enabled }}
REMIT_DIRECT: "false"
{{- else }}
{{- if $values.direct.privateAuthority }}
REMIT_DIRECT_CA_FILE: /var/lib/remit/tls/ca.crt
{{- end }}
{{- if eq $name "decider" }}
REMIT_DIRECT_HOST: $(POD_IP)
REMIT_DIRECT_PORT: "8701"
REMIT_DIRECT_URL: wss://$(POD_NAME).{{ include "remit.domain" $top }}:8701
REMIT_DIRECT_CERT_FILE: /var/lib/remit/tls/tls.crt
REMIT_DIRECT_KEY_FILE: /var/lib/remit/tls/tls.key
{{- end }}
{{- end }}
{{- end }}

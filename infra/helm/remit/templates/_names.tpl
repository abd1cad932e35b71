{{/* Short enough that the longest name made from it, a CronJob's or a StatefulSet's, is valid. */}}
{{- define "remit.name" -}}
{{- $name := ternary .Release.Name (printf "%s-remit" .Release.Name) (contains "remit" .Release.Name) -}}
{{- if gt (len $name) 40 }}{{ fail "Choose a release name of at most 34 characters." }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "remit.labels" -}}
app.kubernetes.io/name: remit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* These take (list $ WORKLOAD). */}}

{{- define "remit.selector" -}}
{{ include "remit.labels" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "remit.metadata" -}}
name: {{ include "remit.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "remit.selector" . | nindent 2 }}
{{- end }}

{{/* A workload's own values, over those of `all`. */}}
{{- define "remit.values" -}}
{{- $all := (first .).Values.all }}
{{- $own := get (first .).Values (last .) }}
{{- $both := mergeOverwrite (deepCopy $all) (deepCopy $own) }}
{{- range list "secrets" "volumes" "volumeMounts" "egress" }}
{{- $_ := set $both . (concat (get $all . | default list) (get $own . | default list)) }}
{{- end }}
{{- toYaml $both }}
{{- end }}

{{/* Each decider's host name is its pod's name under this domain. */}}
{{- define "remit.domain" -}}
{{- $own := printf "%s-decider.%s.svc.%s" (include "remit.name" .) .Release.Namespace .Values.direct.clusterDomain -}}
{{- .Values.direct.domain | default $own -}}
{{- end }}

{{/* The `job` label of this release's metrics. */}}
{{- define "remit.job" -}}
{{ .Release.Namespace }}/{{ include "remit.name" . }}
{{- end }}

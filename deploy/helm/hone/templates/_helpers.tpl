{{- define "hone.labels" -}}
app.kubernetes.io/name: hone
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hone.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "hone.tokensSecret" -}}
{{ .Values.secrets.tokens | default (printf "%s-tokens" .Release.Name) }}
{{- end }}

{{- define "hone.tlsSecret" -}}
{{ .Values.secrets.tls | default (printf "%s-tls" .Release.Name) }}
{{- end }}

{{- define "hone.podSettings" -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "hone.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Keeps a pod off the nodes of any release's server or workers, or both. */}}
{{- define "hone.avoid" -}}
{{- if or .server .workers -}}
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        namespaceSelector: {}
        labelSelector:
          matchLabels: {app.kubernetes.io/name: hone}
          {{- if not (and .server .workers) }}
          matchExpressions:
            - {key: app.kubernetes.io/component, operator: {{ if .server }}In{{ else }}NotIn{{ end }}, values: [server]}
          {{- end }}
{{- end }}
{{- end }}

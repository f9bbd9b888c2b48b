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

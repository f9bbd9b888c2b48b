{{- if not .Values.secrets.tokens }}
{{- $name := include "hone.tokensSecret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "hone.labels" . | nindent 4 }}
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
data: {{ toJson .data }}
{{- else }}
data:
  client: {{ randAlphaNum 40 | b64enc }}
  worker: {{ randAlphaNum 40 | b64enc }}
{{- end }}
{{- end }}
---
{{- if not .Values.secrets.tls }}
{{- $name := include "hone.tlsSecret" . }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  labels: {{- include "hone.labels" . | nindent 4 }}
{{- with lookup "v1" "Secret" .Release.Namespace $name }}
data: {{ toJson .data }}
{{- else }}
{{- $service := printf "%s-server" .Release.Name }}
{{- $hosts := list $service (printf "%s.%s.svc" $service .Release.Namespace) "localhost" }}
{{- $authority := genCA "hone" 3650 }}
{{- $certificate := genSignedCert $service (list "127.0.0.1") (concat $hosts .Values.secrets.tlsHosts) 3650 $authority }}
data:
  ca.crt: {{ $authority.Cert | b64enc }}
  tls.crt: {{ $certificate.Cert | b64enc }}
  tls.key: {{ $certificate.Key | b64enc }}
{{- end }}
{{- end }}

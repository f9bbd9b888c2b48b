{{- range $name, $pool := .Values.pools }}
{{- if $pool }}
{{- $labels := printf "%s\napp.kubernetes.io/component: worker-%s" (include "hone.labels" $) $name }}
{{- $target := $pool.target | default "host" }}
{{- $onGpu := regexMatch "^(cuda|opencl)" $target }}
{{- $threads := required "each pool needs threads" (ternary 1 $pool.threads $onGpu) | int }}
{{- $cpus := $pool.cpus | default (mul 2 $threads) }}
{{- if or (ne (toString $cpus) (toString (int $cpus))) (lt (int $cpus) $threads) }}
{{- fail (printf "pools.%s.cpus must be a whole number, and at least its threads" $name) }}
{{- end }}
{{- $reserved := dict "cpu" (toString $cpus) "memory" ($pool.memory | default "4Gi") }}
{{- if $onGpu }}
{{- $_ := set $reserved ($pool.gpuResource | default "nvidia.com/gpu") "1" }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-worker-{{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ dig "replicas" 1 $pool }}
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}  # a new pod may need the old one's node
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "hone.podSettings" $ | nindent 6 }}
      terminationGracePeriodSeconds: 120  # to finish the lease in hand
      nodeSelector: {{ $pool.nodeSelector | default dict | toJson }}
      tolerations: {{ $pool.tolerations | default list | toJson }}
      {{- include "hone.avoid" (dict "server" (not $.Values.server.shareNodes) "workers" (not $.Values.workersShareNodes)) | nindent 6 }}
      containers:
        - name: worker
          image: {{ include "hone.image" $ | quote }}
          args:
            - worker
            - --server={{ $.Release.Name }}-server:7070
            - --tls-ca=/etc/hone/tls/ca.crt
            - --token-file=/etc/hone/tokens/worker
            {{- if not $onGpu }}
            - --threads={{ $threads }}
            {{- end }}
            - --target={{ $target }}
          # Equal requests and limits, in whole CPUs, make the pod eligible for exclusive cores.
          resources:
            requests: {{ toJson $reserved }}
            limits: {{ toJson $reserved }}
          {{- include "hone.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/hone/tls, readOnly: true}
            - {name: tokens, mountPath: /etc/hone/tokens, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: tls
          secret:
            secretName: {{ include "hone.tlsSecret" $ }}
            items: [{key: ca.crt, path: ca.crt}]
        - name: tokens
          secret:
            secretName: {{ include "hone.tokensSecret" $ }}
            items: [{key: worker, path: worker}]
{{- end }}
{{- end }}

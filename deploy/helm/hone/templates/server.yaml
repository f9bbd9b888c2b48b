{{- $labels := printf "%s\napp.kubernetes.io/component: server" (include "hone.labels" .) }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- $labels | nindent 4 }}
spec:
  type: {{ .Values.server.serviceType }}
  selector: {{- $labels | nindent 4 }}
  ports:
    - {name: grpc, port: 7070, targetPort: grpc}
    - {name: https, port: 7071, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-server
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: 1  # one process owns the SQLite file
  serviceName: {{ .Release.Name }}-server
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "hone.podSettings" . | nindent 6 }}
      nodeSelector: {{ toJson .Values.server.nodeSelector }}
      {{- include "hone.avoid" (dict "workers" (not .Values.server.shareNodes)) | nindent 6 }}
      containers:
        - name: server
          image: {{ include "hone.image" . | quote }}
          args:
            - server
            - --listen=0.0.0.0:7070
            - --http=0.0.0.0:7071
            - --cache=/var/lib/hone/cache.db
            - --tls-cert=/etc/hone/tls/tls.crt
            - --tls-key=/etc/hone/tls/tls.key
            - --client-token-file=/etc/hone/tokens/client
            - --worker-token-file=/etc/hone/tokens/worker
            - --max-stored={{ .Values.server.maxStored }}
            - --max-import-memory={{ .Values.server.maxImportMemory }}
            {{- range .Values.server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 7070}
            - {name: https, containerPort: 7071}
          # The kubelet's gRPC probe cannot speak TLS.
          startupProbe:
            tcpSocket: {port: grpc}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.server.resources }}
          {{- include "hone.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/hone}
            - {name: tmp, mountPath: /tmp}
            - {name: tls, mountPath: /etc/hone/tls, readOnly: true}
            - {name: tokens, mountPath: /etc/hone/tokens, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: tls, secret: {secretName: {{ include "hone.tlsSecret" . | quote }}}}
        - {name: tokens, secret: {secretName: {{ include "hone.tokensSecret" . | quote }}}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.server.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.server.storage }}

apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "vrnic.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "vrnic.selector" . | nindent 6 }}
  updateStrategy: {{ toJson .Values.updateStrategy }}
  template:
    metadata:
      labels:
        {{- include "vrnic.selector" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "vrnic.config" . | sha256sum }}
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.httpPort | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # No host network either: a pod's packets leave through sockets that the pod itself opens.
      automountServiceAccountToken: false
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}

      initContainers:
        # The kubelet makes the folder for root.
        - name: own-folder
          {{- include "vrnic.image" . | nindent 10 }}
          command: [chown, "10001:10001", /run/vrnic]
          securityContext:
            {{- include "vrnic.confined" . | nindent 12 }}
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: runtime, mountPath: /run/vrnic}

      containers:
        - name: vrnicd
          {{- include "vrnic.image" . | nindent 10 }}
          args: [--http, "0.0.0.0:{{ .Values.httpPort }}"]
          ports:
            - {name: http, containerPort: {{ .Values.httpPort }}}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # A restart takes every pod's devices away, so a busy node is given time.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            {{- include "vrnic.confined" . | nindent 12 }}
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runtime, mountPath: /run/vrnic}
            - {name: config, mountPath: /etc/vrnic, readOnly: true}

        - name: device-plugin
          {{- include "vrnic.image" . | nindent 10 }}
          command:
            - vrnic
            - device-plugin
            - --resource={{ .Values.resourceName }}
            - --count={{ .Values.resourceCount }}
            - --host-dir={{ .Values.hostDir }}
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          securityContext:
            {{- include "vrnic.confined" . | nindent 12 }}
            runAsUser: 0 # The kubelet's folder is root's.
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runtime, mountPath: /run/vrnic, readOnly: true}
            - {name: kubelet, mountPath: /var/lib/kubelet/device-plugins}

      volumes:
        - name: runtime
          hostPath: {path: {{ .Values.hostDir | quote }}, type: DirectoryOrCreate}
        - name: kubelet
          hostPath: {path: {{ .Values.kubeletPluginDir | quote }}, type: Directory}
        - name: config
          configMap: {name: {{ .Release.Name }}}

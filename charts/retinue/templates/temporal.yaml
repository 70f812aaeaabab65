{{- if not .Values.temporal.address }}
{{- $it := list $ "temporal" }}
{{- $server := .Values.temporal.bundled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "retinue.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "retinue.selector" $it | nindent 4 }}
  ports:
    - {name: grpc, port: 7233}
    - {name: ui, port: 8233}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "retinue.metadata" $it | nindent 2 }}
spec:
  serviceName: {{ include "retinue.name" $it }}
  selector:
    matchLabels:
      {{- include "retinue.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "retinue.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "retinue.pod" (list $ 1000) | nindent 6 }}
      containers:
        - name: temporal
          image: {{ quote $server.image }}
          {{- include "retinue.confinement" . | nindent 10 }}
          args:
            - server
            - start-dev
            - --ip=0.0.0.0
            - {{ print "--namespace=" (dig "temporal" "namespace" "default" .Values.settings) | quote }}
            - --db-filename=/data/temporal.db
            - --sqlite-pragma=journal_mode=WAL
            - --dynamic-config-value=history.transferProcessorMaxPollRPS=1000
            - --dynamic-config-value=system.enableActivityEagerExecution=true
            - --dynamic-config-value=matching.enableFairness=true
            - --dynamic-config-value=matching.numTaskqueueWritePartitions=1
            - --search-attribute=RetinueTenant=Keyword
            - --search-attribute=RetinueSession=Keyword
            - --search-attribute=RetinueAgent=Keyword
            - --search-attribute=RetinueState=Keyword
          resources: {{ toJson $server.resources }}
          env:
            - {name: HOME, value: /tmp}
          ports:
            - {name: grpc, containerPort: 7233}
            - {name: ui, containerPort: 8233}
          {{- $check := "grpc: {port: 7233, service: temporal.api.workflowservice.v1.WorkflowService}" }}
          {{- include "retinue.probes" (list $check $check) | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        {{- include "retinue.claim" $server.storage | nindent 8 }}
{{- end }}

{{- if .Values.model.scripted }}
{{- $it := list $ "scripted" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "retinue.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "retinue.selector" $it | nindent 4 }}
  ports:
    - {name: http, port: 8000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "retinue.metadata" $it | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "retinue.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "retinue.podMetadata" $it | nindent 6 }}
    spec:
      {{- include "retinue.pod" (list $ 10001) | nindent 6 }}
      containers:
        - name: scripted
          {{- include "retinue.container" . | nindent 10 }}
          command: [tini, --, /opt/retinue/bin/python, -m, retinue.models.scripted, 0.0.0.0, "8000"]
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          ports:
            - {name: http, containerPort: 8000}
          {{- $check := "httpGet: {port: http, path: /v1/models}" }}
          {{- include "retinue.probes" (list $check $check) | nindent 10 }}
{{- end }}

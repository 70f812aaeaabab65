{{- if not .Values.database.urlSecret.name }}
{{- $it := list $ "postgresql" }}
{{- $server := .Values.database.bundled }}
apiVersion: v1
kind: Service
metadata:
  {{- include "retinue.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "retinue.selector" $it | nindent 4 }}
  ports:
    - {name: postgresql, port: 5432}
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
      {{- include "retinue.pod" (list $ 999) | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - name: postgresql
          image: {{ quote $server.image }}
          {{- include "retinue.confinement" . | nindent 10 }}
          args: [postgres, -c, max_connections=300, -c, jit=off]
          resources: {{ toJson $server.resources }}
          env:
            - {name: POSTGRES_USER, value: retinue}
            - {name: POSTGRES_DB, value: retinue}
            - {name: POSTGRES_INITDB_ARGS, value: --encoding=UTF8 --locale-provider=builtin --builtin-locale=C.UTF-8}
            {{- include "retinue.secretVariable" (list $ "POSTGRES_PASSWORD" $server.passwordSecret) | trim | nindent 12 }}
          ports:
            - {name: postgresql, containerPort: 5432}
          {{- /* Over TCP, since the server that the image starts to set itself up has only a socket. */}}
          {{- $check := "exec: {command: [pg_isready, --quiet, --host=127.0.0.1, --username=retinue]}" }}
          {{- include "retinue.probes" (list $check $check) | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        # A parallel build of a vector index needs more than a container's usual 64 MB.
        - {name: shm, emptyDir: {medium: Memory}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        {{- include "retinue.claim" $server.storage | nindent 8 }}
{{- end }}

{{- $it := list $ "test" }}
apiVersion: v1
kind: Pod
metadata:
  {{- $metadata := merge (include "retinue.metadata" $it | fromYaml) (include "retinue.podMetadata" $it | fromYaml) }}
  {{- merge $metadata (dict "annotations" (dict "helm.sh/hook" "test")) | toYaml | nindent 2 }}
spec:
  {{- include "retinue.pod" (list $ 10001) | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "retinue.container" . | nindent 6 }}
      command:
        - tini
        - --
        - sh
        - -ec
        - |
          RETINUE_TOKEN=$(retinue token create --tenant helm-test --subject helm-test --days 0.1)
          export RETINUE_TOKEN
          exec retinue verify
      resources:
        requests: {cpu: 10m, memory: 96Mi}
        limits: {memory: 512Mi}
      env:
        {{- include "retinue.clientEnvironment" . | trim | nindent 8 }}
      volumeMounts:
        {{- include "retinue.volumeMounts" $it | nindent 8 }}
  volumes:
    {{- include "retinue.volumes" $it | nindent 4 }}

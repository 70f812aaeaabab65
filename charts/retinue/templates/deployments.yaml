{{- if .Values.tls.mutual }}
{{- $_ := required "tls.mutual needs tls.secret" .Values.tls.secret }}
{{- end }}
{{- range include "retinue.deployed" . | fromJsonArray }}
---
{{- include "retinue.deployment" (list $ .) }}
{{- end }}

{{- define "retinue.deployment" }}
{{- $it := . }}
{{- $name := last $it }}
{{- $ := first $it }}
{{- $roles := include "retinue.rolesOf" $it | fromJsonArray }}
{{- $role := include "retinue.role" $it | fromYaml }}
{{- $isService := has $name (include "retinue.services" $ | fromYamlArray) }}
{{- $runsPods := and (eq $name "execution") (include "retinue.hasWorkspacePods" $) }}
{{- $hasVolume := and (eq $name "execution") (include "retinue.hasSharedVolume" $) }}
{{- $isAlone := and $hasVolume (ne $.Values.workspaces.accessMode "ReadWriteMany") }}
{{- if and $isAlone (or $role.autoscaling.enabled (gt (int $role.replicas) 1)) }}
{{- fail "roles.execution.replicas above 1, or its autoscaling, needs workspaces.accessMode=ReadWriteMany, or workspaces.mode=pods without keepSharedVolume" }}
{{- end }}
{{- $envFrom := $role.envFrom }}
{{- if and (has "worker" $roles) $.Values.model.keysSecret }}
{{- $envFrom = append $envFrom (dict "secretRef" (dict "name" $.Values.model.keysSecret)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "retinue.metadata" $it | nindent 2 }}
spec:
  {{- if include "retinue.restoring" $ }}
  replicas: 0
  {{- else if not $role.autoscaling.enabled }}
  replicas: {{ int $role.replicas }}
  {{- end }}
  strategy:
    {{- if $isAlone }}
    # A successor on another node could not attach the volume until this pod has gone.
    type: Recreate
    {{- else if and $runsPods $hasVolume }}
    # A pod of the shared mode would go on writing to a workspace that has moved.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
    {{- end }}
  {{- $drain := include "retinue.drainSeconds" $it }}
  progressDeadlineSeconds: {{ add $drain 600 }}
  selector:
    matchLabels:
      {{- include "retinue.selector" $it | nindent 6 }}
  template:
    metadata:
      {{- include "retinue.podMetadata" $it | nindent 6 }}
    spec:
      {{- $pod := include "retinue.pod" (list $ 10001) }}
      {{- if $runsPods }}
      {{- $pod = set (fromYaml $pod) "automountServiceAccountToken" true | toYaml }}
      {{- end }}
      {{- $pod | nindent 6 }}
      # After the drain, execution commits what is left in its workspaces.
      terminationGracePeriodSeconds: {{ add $role.stopDelaySeconds $drain 20 }}
      # Always named: if an upgrade drops this field, Kubernetes restores it from the older `serviceAccount`.
      serviceAccountName: {{ empty $runsPods | ternary $role.serviceAccountName (include "retinue.executionAccount" $) | default "default" | quote }}
      {{- with $role.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with $role.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- include "retinue.spread" (list $ $name .) | trim | nindent 8 }}
      {{- end }}
      {{- range $kind := $isService | ternary (list "migrate" "serve") (list "serve") }}
      {{ eq $kind "migrate" | ternary "initContainers" "containers" }}:
        - name: {{ eq $kind "migrate" | ternary $kind $name }}
          {{- include "retinue.container" $ | nindent 10 }}
          args: {{ prepend $roles $kind | toJson }}
          resources: {{ toJson $role.resources }}
          {{- with $envFrom }}
          envFrom: {{ toJson . }}
          {{- end }}
          env:
            {{- include "retinue.roleEnvironment" $it | trim | nindent 12 }}
            {{- range $role.env }}
            - {{ toJson . }}
            {{- end }}
          volumeMounts:
            {{- include "retinue.volumeMounts" $it | nindent 12 }}
            {{- if eq $name "execution" }}
            - {name: workspaces, mountPath: /var/lib/retinue}
            {{- end }}
            {{- range $role.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      {{- end }}
          ports:
            - {name: health, containerPort: 7819}
            - {name: metrics, containerPort: 9464}
            {{- if $isService }}
            - {name: grpc, containerPort: 7820}
            {{- end }}
            {{- if has "gateway" $roles }}
            - {name: http, containerPort: 7821}
            {{- end }}
          {{- include "retinue.probes" (list "grpc: {port: 7819}" "grpc: {port: 7819, service: ready}" 30) | nindent 10 }}
          {{- with $role.stopDelaySeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ int . }}}
          {{- end }}
      volumes:
        {{- include "retinue.volumes" $it | nindent 8 }}
        {{- if $hasVolume }}
        - name: workspaces
          persistentVolumeClaim:
            claimName: {{ $.Values.workspaces.existingClaim | default (include "retinue.name" (list $ "workspaces")) | quote }}
        {{- else if $runsPods }}
        - {name: workspaces, emptyDir: {}}
        {{- end }}
        {{- range $role.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}

apiVersion: v2
name: retinue
description: A durable runtime for AI agents
type: application
version: 0.1.0
appVersion: 0.1.0
# The `sleep` action of a preStop hook.
kubeVersion: ">=1.30.0-0"

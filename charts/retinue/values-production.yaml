# A starting point for production. Copy it, and put in your own names.

image:
  repository: registry.example.com/retinue

settings:
  temporal:
    namespace: retinue

model:
  keysSecret: retinue-model-keys

auth:
  signingKeySecret:
    name: retinue-signing-key

database:
  urlSecret:
    name: retinue-database

temporal:
  address: temporal-frontend.temporal.svc:7233

roleDefaults:
  replicas: 2
  disruptionBudget:
    enabled: true

roles:
  worker:
    autoscaling:
      enabled: true
    resources:
      requests: {cpu: 500m}

networkPolicy:
  enabled: true
  clients:
    - namespaceSelector:
        matchLabels: {retinue-client: "true"}
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

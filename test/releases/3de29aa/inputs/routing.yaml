apiVersion: tasd/v1
kind: Config
routing:
  enabled: true
  namespaceSelector: { kubernetes.io/metadata.name: default }

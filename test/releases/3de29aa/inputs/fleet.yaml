apiVersion: tasd/v1
kind: Fleet
config: [pools.yaml]
clusters:
  - { context: local, name: lab, config: [lab.yaml], wave: 2 }

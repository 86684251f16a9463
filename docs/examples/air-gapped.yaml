# Images come from a mirror. The pull secret must exist in each component's namespace.
apiVersion: tasd/v1
kind: Config
wait:
  enabled: true
images:
  registry: mirror.example.com:5000/numa
  pullSecrets: [mirror-login]
  pullPolicy: IfNotPresent
  digests: true

apiVersion: v1
kind: Pod
metadata: { name: small }
spec:
  containers:
    - name: app
      image: app
      resources:
        limits: { cpu: 2, memory: 1Gi }

apiVersion: v1
kind: Pod
metadata: { name: large }
spec:
  containers:
    - name: app
      image: app
      resources:
        limits: { cpu: 9, memory: 1Gi }

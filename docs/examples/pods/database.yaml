# Limits without requests make a pod Guaranteed, and whole CPUs get pinned.
apiVersion: v1
kind: Pod
metadata:
  name: database
spec:
  schedulerName: topology-aware-scheduler
  containers:
    - name: db
      image: registry.k8s.io/pause:3.10.1
      resources:
        limits: { cpu: 4, memory: 8Gi }

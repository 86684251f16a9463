# A workload that looks as if it were aligned. Its proxy has no limits, so no container gets CPUs of its own.
apiVersion: v1
kind: Namespace
metadata:
  name: trading
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: pricer
  namespace: trading
spec:
  replicas: 2
  selector:
    matchLabels: { app: pricer }
  template:
    metadata:
      labels: { app: pricer }
    spec:
      containers:
        - name: pricer
          image: registry.example.com/pricer:1.0
          resources:
            limits: { cpu: '2', memory: 1Gi }
        - name: proxy
          image: registry.example.com/proxy:1.0

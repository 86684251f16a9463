# Headless, since each pod is scraped by itself.
apiVersion: v1
kind: Service
metadata:
  name: resource-topology-exporter-metrics
  namespace: tas-topology-updater
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: resource-topology-exporter
  ports:
    - { name: metrics, protocol: TCP, port: 2112 }

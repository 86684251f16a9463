# Closes a component's own pods, and no others, to everything but the ports listed.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: resource-topology-exporter
  namespace: tas-topology-updater
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: resource-topology-exporter
  policyTypes: [Ingress, Egress]
  egress:
    - ports:
        - { protocol: TCP, port: 6443 }

apiVersion: apps/v1
kind: Deployment
metadata:
  name: topology-aware-scheduler
  namespace: tas-scheduler
spec:
  replicas: 1
  selector:
    matchLabels:
      component: scheduler
  template:
    metadata:
      labels:
        component: scheduler
    spec:
      serviceAccountName: topology-aware-scheduler
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
        - { key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule }
      affinity:
        # Preferred, since managed clusters have no such nodes.
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 20
              preference:
                matchExpressions:
                  - { key: node-role.kubernetes.io/control-plane, operator: Exists }
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    component: scheduler
      # Outweighs the preference for the control plane, which would put all replicas on a lone such node.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              component: scheduler
      containers:
        - name: topology-aware-scheduler
          image: registry.k8s.io/scheduler-plugins/kube-scheduler:v0.35.7
          command: [/bin/kube-scheduler]
          args:
            - --config=/etc/kubernetes/scheduler-config.yaml
          ports:
            - { name: https, containerPort: 10259, protocol: TCP }
          # Before 1.31 both probes use /healthz.
          livenessProbe:
            httpGet: { path: /livez, port: https, scheme: HTTPS }
            initialDelaySeconds: 15
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 2
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: scheduler-config, mountPath: /etc/kubernetes, readOnly: true }
      volumes:
        - name: scheduler-config
          configMap: { name: scheduler-config }

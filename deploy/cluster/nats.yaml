apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # no node is ready before it has found the others
  selector: {app: nats}
  ports:
    - {name: client, port: 4222}
    - {name: route, port: 6222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  serviceName: nats
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: nats}
  template:
    metadata:
      labels: {app: nats}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 10002, fsGroup: 10002, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: nats}
      containers:
        - name: nats
          image: nats:2.11
          args: [--config, /etc/nats/nats.conf]
          env:
            - {name: NATS_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NATS_PASSWORD, valueFrom: {secretKeyRef: {name: agentd, key: nats}}}
            - {name: NATS_ROUTE_0, value: "nats://route:$(NATS_PASSWORD)@nats-0.nats:6222"}
            - {name: NATS_ROUTE_1, value: "nats://route:$(NATS_PASSWORD)@nats-1.nats:6222"}
            - {name: NATS_ROUTE_2, value: "nats://route:$(NATS_PASSWORD)@nats-2.nats:6222"}
          resources:
            requests: {cpu: 500m, memory: 512Mi}  # a pod that asks for nothing is evicted first
          readinessProbe:
            httpGet: {path: /healthz, port: 8222}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: settings, mountPath: /etc/nats}
            - {name: data, mountPath: /data}
      volumes:
        - {name: settings, configMap: {name: nats}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 30Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nats}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: nats}

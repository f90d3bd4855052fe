# The job queue. It needs no volume: the jobs themselves are on the replicas' shared one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cropglass-redis
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: cropglass-redis }
  template:
    metadata:
      labels: { app.kubernetes.io/name: cropglass-redis }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: [--save, "", --requirepass, $(REDIS_PASSWORD)]
          env:
            - name: REDIS_PASSWORD
              valueFrom: { secretKeyRef: { name: cropglass-keys, key: redis-password } }
          ports:
            - { name: redis, containerPort: 6379 }
          resources:
            requests: { cpu: 50m, memory: 128Mi }
            limits: { memory: 128Mi }
          readinessProbe:
            tcpSocket: { port: redis }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: cropglass-redis
spec:
  selector: { app.kubernetes.io/name: cropglass-redis }
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cropglass-redis
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: cropglass-redis }
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: cropglass }

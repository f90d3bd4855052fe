apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: cropglass
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: cropglass }
  minReplicas: 2
  maxReplicas: 8
  metrics:
    # Served by prometheus-adapter, with the rule in monitoring/adapter-values.yaml.
    - type: Pods
      pods:
        metric: { name: cropglass_queue_depth }
        target: { type: AverageValue, averageValue: "16" }
  behavior:
    # A replica takes minutes to warm, so they come two at a time and leave slowly.
    scaleUp:
      policies:
        - { type: Pods, value: 2, periodSeconds: 180 }
    scaleDown:
      stabilizationWindowSeconds: 900
      policies:
        - { type: Pods, value: 1, periodSeconds: 300 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cropglass
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: cropglass }

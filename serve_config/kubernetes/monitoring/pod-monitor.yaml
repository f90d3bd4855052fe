# For the Prometheus Operator. Add the labels by which your Prometheus selects its monitors.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cropglass
spec:
  jobLabel: app.kubernetes.io/name # gives job="cropglass", which the alerts and the dashboard expect
  selector:
    matchLabels: { app.kubernetes.io/name: cropglass }
  podMetricsEndpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: { name: cropglass-keys, key: metrics-key }

# Values for prometheus-adapter's Helm chart, which hands each pod's queue depth to the autoscaler.
rules:
  custom:
    - seriesQuery: cropglass_queue_depth{namespace!="", pod!=""}
      resources:
        overrides:
          namespace: { resource: namespace }
          pod: { resource: pod }
      metricsQuery: sum by (<<.GroupBy>>) (avg_over_time(<<.Series>>{<<.LabelMatchers>>}[2m]))

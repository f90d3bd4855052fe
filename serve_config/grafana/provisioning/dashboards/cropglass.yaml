apiVersion: 1
providers:
  - name: cropglass
    options:
      path: /etc/grafana/dashboards

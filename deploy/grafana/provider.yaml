apiVersion: 1
providers:
  - name: matchwatch
    type: file
    options:
      path: /etc/grafana/dashboards

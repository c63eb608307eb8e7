apiVersion: 1
providers:
  - name: latelearn
    type: file
    options:
      path: /etc/grafana/dashboards

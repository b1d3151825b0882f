apiVersion: 1
providers:
  - name: vrnic
    type: file
    options: {path: /etc/grafana/dashboards}

apiVersion: 1
providers:
  - name: driftcache
    type: file
    options: {path: /etc/grafana/dashboards}

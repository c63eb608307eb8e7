"""The dashboard as code. `python -m grafana.dashboard` writes dashboards/latelearn.json."""

# prometheus --config.file deploy/prometheus/prometheus.yml, beside `dormouse run --metrics 9464`.
global:
  scrape_interval: 30s
  evaluation_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: dormouse
    static_configs:
      - targets: ["127.0.0.1:9464"]

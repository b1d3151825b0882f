global:
  scrape_interval: 2s
  evaluation_interval: 10s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: vrnic
    static_configs:
      - targets: ["vrnicd:9477"]

# Make the token with: towline token create prometheus > towline-token
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: towline
    scrape_interval: 30s
    authorization:
      credentials_file: towline-token
    static_configs:
      - targets: ["127.0.0.1:7420"]

global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: cropglass
    authorization:
      credentials_file: /run/secrets/metrics-key
    # Each replica keeps its own figures, so each is scraped, and never the proxy before them.
    dns_sd_configs:
      - { names: [cropglass], type: A, port: 8080 }

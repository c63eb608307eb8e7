global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: latelearn
    # A service's name resolves to each of its containers, so scaled workers are all scraped.
    dns_sd_configs:
      - names: [worker-skipe-rnn, worker-aux-net, worker-panel]
        type: A
        port: 8000
        refresh_interval: 10s
      - names: [serve]
        type: A
        port: 8080
        refresh_interval: 10s

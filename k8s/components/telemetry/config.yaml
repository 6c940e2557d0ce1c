# Metrics are served to Prometheus and traces are logged. Add an exporter for your own back end.
receivers:
  otlp:
    protocols:
      http: {endpoint: ":4318"}
processors:
  memory_limiter: {check_interval: 1s, limit_percentage: 80, spike_limit_percentage: 20}
  batch: {}
exporters:
  prometheus: {endpoint: ":9464"}
  debug: {verbosity: normal}
extensions:
  health_check: {endpoint: ":13133"}
service:
  extensions: [health_check]
  pipelines:
    metrics: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [prometheus]}
    traces: {receivers: [otlp], processors: [memory_limiter, batch], exporters: [debug]}

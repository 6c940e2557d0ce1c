apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: brink
          env:
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector:4318"}
            # Small runs make hundreds of traces a second.
            - {name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio}
            - {name: OTEL_TRACES_SAMPLER_ARG, value: "0.01"}

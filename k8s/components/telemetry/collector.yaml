apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: collector}
    spec:
      containers:
        - name: collector
          image: otel/opentelemetry-collector:0.136.0
          args: [--config=/config/config.yaml]
          ports:
            - {name: otlp, containerPort: 4318}
            - {name: metrics, containerPort: 9464}
            - {name: health, containerPort: 13133}
          livenessProbe:
            httpGet: {path: /, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /, port: health}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: 1, memory: 512Mi}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: collector}
---
apiVersion: v1
kind: Service
metadata:
  name: collector
spec:
  selector: {app.kubernetes.io/name: collector}
  ports:
    - {name: otlp, port: 4318, targetPort: otlp}
    - {name: metrics, port: 9464, targetPort: metrics}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: collector
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: collector}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: brink-learner}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: brink-actor}
      ports:
        - port: 4318
  egress:
    # For the exporters that you add: HTTPS and OTLP.
    - ports:
        - port: 443
        - port: 4317
        - port: 4318

# client.yaml, worker.yaml and restricted/ complete this.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: actor
spec:
  # No `replicas`: applying again would reset what the autoscaler chose.
  selector:
    matchLabels: {app.kubernetes.io/name: brink-actor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: brink-actor}
    spec:
      terminationGracePeriodSeconds: 10
      containers:
        - name: brink
          args:
            - actor
            - --metrics=[$(POD_IP)]:9464
          resources:
            requests: {cpu: 1, memory: 512Mi}
            limits: {cpu: 1, memory: 512Mi}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: actor
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: actor}
  minReplicas: 1
  maxReplicas: 16
  metrics:
    # Well below full, because actors that hold a run back still idle during its updates.
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
  behavior:
    scaleDown: {stabilizationWindowSeconds: 120}

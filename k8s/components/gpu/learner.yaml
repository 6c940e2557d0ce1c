apiVersion: apps/v1
kind: Deployment
metadata:
  name: learner
spec:
  template:
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: brink
          image: brink-cuda
          env:
            - name: BRINK_DEVICE
              value: cuda
          resources:
            requests: {cpu: 2, memory: 12Gi}
            limits: {cpu: 4, memory: 12Gi, nvidia.com/gpu: 1}

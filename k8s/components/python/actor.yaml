apiVersion: apps/v1
kind: Deployment
metadata:
  name: actor
spec:
  template:
    spec:
      containers:
        - name: brink
          env:
            # The modules that actors may import, separated by commas.
            - {name: BRINK_ENV, value: model}
          resources:
            requests: {memory: 1Gi}

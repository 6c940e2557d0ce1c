# A patch for learners, actors and the Job. With these variables `kubectl exec … brink status` works.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: brink
          image: brink
          command: [brink]
          env:
            - name: BRINK_REDIS
              value: redis://redis:6379
            - name: BRINK_REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: brink, key: redis-password}

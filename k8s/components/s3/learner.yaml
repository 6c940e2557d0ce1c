apiVersion: apps/v1
kind: Deployment
metadata:
  name: learner
spec:
  replicas: 3
  template:
    spec:
      affinity: null
      containers:
        - name: brink
          env:
            - {name: BRINK_STORE, $patch: delete}
          envFrom:
            - secretRef: {name: brink-s3}
          volumeMounts:
            - {mountPath: /data, $patch: delete}
      volumes:
        - {name: store, $patch: delete}

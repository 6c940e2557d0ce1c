apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  selector:
    matchLabels: {app.kubernetes.io/name: redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: redis}
    spec:
      containers:
        - name: redis
          image: redis:7.2-alpine
          command: [redis-server]
          # Learners refill Redis from the store, so snapshots are rare and may fail.
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            - --dir
            - /data
            - --save
            - 300 1
            - --stop-writes-on-bgsave-error
            - "no"
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: brink, key: redis-password}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            exec:
              command: [redis-cli, -h, localhost, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {cpu: 1, memory: 1Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  selector: {app.kubernetes.io/name: redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}

# A patch for learners and actors.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  # Two builds refuse each other, so they should not overlap.
  strategy: {type: Recreate}
  template:
    spec:
      containers:
        - name: brink
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            # Rounded up. Without a limit it would be the node's cores.
            - name: BRINK_THREADS
              valueFrom:
                resourceFieldRef: {resource: limits.cpu}
            - name: BRINK_TOKEN
              valueFrom:
                secretKeyRef: {name: brink, key: token}
            - name: BRINK_PLAINTEXT
              value: "true"
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          # It does not depend on Redis or the store, so their outage restarts nothing.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5

# client.yaml, worker.yaml and restricted/ complete this.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: learner
spec:
  # No `replicas`, so that applying again does not undo `kubectl scale`.
  selector:
    matchLabels: {app.kubernetes.io/name: brink-learner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: brink-learner}
    spec:
      # A learner checkpoints and exits within 10 s of SIGTERM.
      terminationGracePeriodSeconds: 30
      # A ReadWriteOnce volume serves any number of pods, but on one node.
      affinity:
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: brink-learner}
      containers:
        - name: brink
          args:
            - learner
            # Brackets suit IPv4 and IPv6 alike.
            - --listen=[$(POD_IP)]:7700
            - --advertise=$(POD_IP)
            - --metrics=[$(POD_IP)]:9464
          env:
            # Below the volume's top, where lost+found would look like an experiment.
            - name: BRINK_STORE
              value: /data/store
          ports:
            - {name: grpc, containerPort: 7700}
          resources:
            requests: {cpu: 1, memory: 2Gi}
            limits: {cpu: 2, memory: 2Gi}
          volumeMounts:
            - {name: store, mountPath: /data}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: store}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: store
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}

# client.yaml and restricted/ complete this.
apiVersion: batch/v1
kind: Job
metadata:
  name: submit
spec:
  podFailurePolicy:
    rules:
      # An eviction says nothing about the experiment.
      - action: Ignore
        onPodConditions:
          - {type: DisruptionTarget, status: "True"}
      # These are its verdict. Another pod would retry failed runs and lift a cancellation.
      - action: FailJob
        onExitCodes: {containerName: brink, operator: In, values: [1, 2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: brink-submit}
    spec:
      restartPolicy: Never
      # It has nothing to save, and as process 1 with no handler it never sees SIGTERM.
      terminationGracePeriodSeconds: 1
      containers:
        - name: brink
          args: [submit, /experiment/experiment.toml, --wait, --timeout=0]
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 500m, memory: 512Mi}
          volumeMounts:
            - {name: experiment, mountPath: /experiment, readOnly: true}
      volumes:
        - name: experiment
          configMap: {name: experiment}

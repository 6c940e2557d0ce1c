# The Job and the actors must have the same model, so they share an image and a ConfigMap.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: brink
          image: brink-python
          env:
            - {name: PYTHONPATH, value: /environment}
            # The root is read-only, and many libraries keep a cache under the home folder.
            - {name: HOME, value: /tmp}
          resources:
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: environment, mountPath: /environment, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: environment
          configMap: {name: environment}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}

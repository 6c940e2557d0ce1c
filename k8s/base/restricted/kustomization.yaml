# What every pod has in common, Redis and the collector included.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

labels:
  - pairs: {app.kubernetes.io/part-of: brink}
    includeTemplates: true

patches:
  - path: pod.yaml
    target: {kind: Deployment|StatefulSet|Job}

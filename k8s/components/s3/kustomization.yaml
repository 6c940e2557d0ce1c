# The store is a bucket, so learners run on any nodes. Needs `k8s/make-secrets s3://BUCKET/PREFIX`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - network.yaml

patches:
  - path: learner.yaml
  - target: {kind: PersistentVolumeClaim, name: store}
    patch: |
      {$patch: delete, apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: store}}

# No actors: learners play their own episodes and share a volume. It suits many small runs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - target: {kind: Deployment, name: learner}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --local-actors=$(BRINK_THREADS)}
  - path: learner.yaml
  - target: {kind: PersistentVolumeClaim, name: store}
    patch: |
      - {op: replace, path: /spec/accessModes, value: [ReadWriteMany]}
  - target: {kind: Deployment|HorizontalPodAutoscaler, name: actor}
    patch: |
      {$patch: delete, apiVersion: apps/v1, kind: Deployment, metadata: {name: actor}}

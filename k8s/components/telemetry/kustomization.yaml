# An OpenTelemetry collector, and learners and actors that export to it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - collector.yaml

components:
  - ../../base/restricted

configMapGenerator:
  - name: collector
    files: [config.yaml]

patches:
  - path: worker.yaml
    target: {kind: Deployment, name: learner|actor}

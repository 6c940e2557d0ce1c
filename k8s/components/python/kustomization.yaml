# Actors and the Job get Python and your model. Learners keep their image.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  # List your model's files here, and name its module in actor.yaml.
  - name: environment
    files: [model.py]

patches:
  - path: client.yaml
    target: {kind: Deployment|Job, name: actor|submit}
  - path: actor.yaml
    target: {kind: Deployment, name: actor}

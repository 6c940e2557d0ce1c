# Each learner computes its updates on one NVIDIA GPU. Actors keep the small image.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: learner.yaml

# Your settings. `kubectl apply -k k8s` launches this; docs/kubernetes.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: brink

resources:
  - base

# They combine freely, but `python` needs the actors that `learners-only` removes.
components:
  # - components/gpu
  # - components/learners-only
  # - components/python
  # - components/s3
  # - components/telemetry
  # - components/tls

# Where you pushed the images. Give each build a tag of its own.
images:
  - name: brink
    newName: brink
    newTag: "1"
  - name: brink-cuda
    newName: brink-cuda
    newTag: "1"
  - name: brink-python
    newName: brink-python
    newTag: "1"

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: brink

resources:
  - namespace.yaml
  - redis.yaml
  - learner.yaml
  - actor.yaml
  - submit.yaml
  - network.yaml

components:
  - restricted

configMapGenerator:
  - name: experiment
    files: [experiment.toml]

patches:
  - path: client.yaml
    target: {name: learner|actor|submit, kind: Deployment|Job}
  - path: worker.yaml
    target: {name: learner|actor, kind: Deployment}

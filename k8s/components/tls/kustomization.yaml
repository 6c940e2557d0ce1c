# TLS between actors and learners, and to Redis. Needs `k8s/make-secrets tls`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - path: client.yaml
    target: {kind: Deployment|Job, name: learner|actor|submit}
  - path: identity.yaml
    target: {kind: Deployment|StatefulSet, name: learner|redis}
  - target: {kind: Deployment, name: learner}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert=/tls/tls.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-key=/tls/tls.key}
  - target: {kind: Deployment, name: actor}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-ca=/tls/ca.crt}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-name=brink-learner}
  - path: redis.yaml
    target: {kind: StatefulSet, name: redis}

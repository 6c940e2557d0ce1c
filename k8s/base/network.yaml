# What no policy allows is denied, both ways. Probes come from the node, which always gets through.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: all
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: brink}
  policyTypes: [Ingress, Egress]
  egress:
    # To any address, as a node's own DNS cache is no pod.
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    # The receiver's policy decides.
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/part-of: brink}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values: [brink-learner, brink-actor, brink-submit]
      ports:
        - port: 6379
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: learner
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink-learner}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: brink-actor}
      ports:
        - port: 7700
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: metrics
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/part-of: brink}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: 9464

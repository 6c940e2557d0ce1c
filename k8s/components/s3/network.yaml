apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: s3
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: brink-learner}
  policyTypes: [Egress]
  egress:
    # A policy cannot name a host. 9000 is MinIO's; add your server's port if it has another.
    - ports:
        - port: 443
        - port: 9000

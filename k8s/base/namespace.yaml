apiVersion: v1
kind: Namespace
metadata:
  name: brink
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # `enforce` alone lets a Deployment in, and then refuses its pods out of sight.
    pod-security.kubernetes.io/warn: restricted

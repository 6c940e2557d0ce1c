apiVersion: apps/v1
kind: Deployment
metadata:
  name: learner
spec:
  replicas: 3
  template:
    spec:
      affinity: null

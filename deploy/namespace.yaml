apiVersion: v1
kind: Namespace
metadata:
  name: mindxtrain
  labels:
    # Whoever may create pods here still gets no host path and no privileged container.
    pod-security.kubernetes.io/enforce: baseline

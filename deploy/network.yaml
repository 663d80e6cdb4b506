# Dagster's code server speaks gRPC, which has no login. Only Dagster's own pods reach anything here but the model.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-dagster
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: dagster}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: daemon
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mindxtrain-daemon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mindxtrain-daemon}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: dagster
          command: [dagster-daemon, run, --workspace, /etc/mindxtrain/workspace.yaml]
          resources:
            requests: {cpu: 250m, memory: 1Gi}

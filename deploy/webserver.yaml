# It has no login, so it has no Ingress: reach it with `kubectl port-forward`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: webserver
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mindxtrain-webserver}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mindxtrain-webserver}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: dagster
          command: [dagster-webserver, --host, 0.0.0.0, --port, "7862", --workspace, /etc/mindxtrain/workspace.yaml]
          readinessProbe:
            httpGet: {path: /server_info, port: 7862}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: webserver
spec:
  selector: {app.kubernetes.io/name: mindxtrain-webserver}
  ports:
    - port: 7862

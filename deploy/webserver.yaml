# It listens on the pod's loopback alone: reach it with `kubectl port-forward`.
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
          command: [python, -m, mindxtrain_assets.api.ui, --port, "7862", --workspace, /etc/mindxtrain/workspace.yaml]
          readinessProbe:
            exec:
              command: [python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7862/server_info')"]
            timeoutSeconds: 5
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

# vLLM on the champion. It holds a GPU for good, so kustomization.yaml leaves it at 0 replicas until you want it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serving
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: mindxtrain-serving}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mindxtrain-serving}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {accelerator: mi300x}
      tolerations:
        - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext: {runAsUser: 1000, runAsGroup: 1000, supplementalGroups: [44, 109]}
      containers:
        - name: vllm
          image: mindxtrain-training
          command: [mindxtrain, serve, --follow, --to, vllm, --tag, champion, --host, 0.0.0.0, --port, "8000"]
          args: [--ready-timeout, "1800"]
          env:
            - {name: MINDXTRAIN_HOME, value: /data/home}
            - {name: HF_HOME, value: /tmp/huggingface}
            - {name: HF_HUB_CACHE, value: /data/huggingface/hub}
            - {name: HF_HUB_OFFLINE, value: "1"}
            - {name: MINDXTRAIN_ALLOWED_HOSTS, value: "serving,serving.mindxtrain,serving.mindxtrain.svc.cluster.local"}
            - {name: XDG_CONFIG_HOME, value: /config}
            - name: MINDXTRAIN_SERVE_KEY
              valueFrom:
                secretKeyRef: {name: mindxtrain-serving, key: key}
          ports:
            - containerPort: 8000
          # The port opens once the weights are verified and loaded.
          readinessProbe:
            tcpSocket: {port: 8000}
          resources:
            requests: {cpu: "8", memory: 96Gi}
            limits: {amd.com/gpu: "1", memory: 192Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /data, readOnly: true}
            - {name: trusted, mountPath: /config/mindxtrain/trusted, readOnly: true}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: mindxtrain-store}
        - name: trusted
          secret:
            secretName: mindxtrain-serving
            items: [{key: signing-key.pub, path: signing-key.pub}]
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 16Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: serving
spec:
  selector: {app.kubernetes.io/name: mindxtrain-serving}
  ports:
    - port: 8000
---
# Any pod may ask. The server answers only those that have its key.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: serving
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mindxtrain-serving}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8000}]

# Runs execute here. No other pod has the signing key or a token.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: code
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mindxtrain-code}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mindxtrain-code}
    spec:
      serviceAccountName: mindxtrain-runs
      containers:
        - name: dagster
          command: [dagster, api, grpc, --host, 0.0.0.0, --port, "4000", --module-name, mindxtrain_assets.graph.standalone]
          env:
            - {name: MINDXTRAIN_CLUSTER, value: /etc/mindxtrain/cluster.yaml}
            - {name: MINDXTRAIN_RECIPE, value: mindx_fallback_qwen3_1_5b_sft_lora}
            - {name: MINDXTRAIN_WATCH, value: /data/memory}
            - {name: MINDXTRAIN_SIGNING_KEY, value: /etc/signing/signing-key.pem}
            - {name: XDG_CONFIG_HOME, value: /state}
            - {name: HF_HOME, value: /data/huggingface}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: mindxtrain-hub, key: token, optional: true}
          readinessProbe:
            tcpSocket: {port: 4000}
          resources:
            requests: {cpu: "4", memory: 16Gi}
          volumeMounts:
            - {name: signing, mountPath: /etc/signing, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: signing
          secret: {secretName: mindxtrain-signing, defaultMode: 0440}
        - name: state
          persistentVolumeClaim: {claimName: mindxtrain-state}
---
apiVersion: v1
kind: Service
metadata:
  name: code
spec:
  selector: {app.kubernetes.io/name: mindxtrain-code}
  ports:
    - port: 4000
---
# The ledger's head, which must lie outside the store that it vouches for.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mindxtrain-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}

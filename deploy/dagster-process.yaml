# What the code server, the webserver and the daemon have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  replicas: 1
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app.kubernetes.io/component: dagster}
    spec:
      enableServiceLinks: false
      securityContext: {runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
      # Left to the mount below, these folders would be root's.
      initContainers:
        - name: folders
          image: mindxtrain
          command: [mkdir, -p, /data/home/dagster, /data/memory/ltm]
          volumeMounts:
            - {name: store, mountPath: /data}
      containers:
        - name: dagster
          image: mindxtrain
          workingDir: /data
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          env:
            - {name: MINDXTRAIN_HOME, value: /data/home}
            - {name: DAGSTER_HOME, value: /data/home/dagster}
            - {name: DAGSTER_GRPC_TIMEOUT_SECONDS, value: "900"}
            - {name: DAGSTER_PG_HOST, value: postgres}
            - {name: DAGSTER_PG_PORT, value: "5432"}
            - name: DAGSTER_PG_PASSWORD
              valueFrom:
                secretKeyRef: {name: mindxtrain-postgres, key: password}
          volumeMounts:
            - {name: store, mountPath: /data}
            - {name: settings, mountPath: /etc/mindxtrain}
            - {name: settings, mountPath: /data/home/dagster/dagster.yaml, subPath: dagster.yaml}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: mindxtrain-store}
        - name: settings
          configMap: {name: mindxtrain}

# Generations, models, dreams and caches. Every pod mounts it at /data, and it must support file locks and hard links.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: mindxtrain-store
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 2Ti}

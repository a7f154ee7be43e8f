# Downloaded models. Every pod mounts it, so a model is fetched once.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: weft-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 300Gi

# Replicas of a model that fits one GPU. docs/deployment.md says how to apply it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weft
spec:
  replicas: 2
  progressDeadlineSeconds: 3600 # as long as the startup probe waits
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # an update needs no spare GPU
  selector:
    matchLabels:
      app: weft-replica
  template:
    metadata:
      labels:
        app: weft-replica
        pool: weft
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 65532}
      terminationGracePeriodSeconds: 130 # more than -drain-delay and -drain-timeout together
      containers:
        - name: weft
          image: registry.example/weft-cuda:dev
          command: [/weft, serve]
          args:
            - -m=Qwen/Qwen3-8B
            - -addr=:8080
            - -public-metrics
            - -backend=cuda
            - -memory-share=0.9
            - -drain-delay=5s
            - -drain-timeout=2m
          env:
            - name: WEFT_API_KEY
              valueFrom:
                secretKeyRef: {name: weft, key: api-key, optional: true}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: weft, key: hf-token, optional: true}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe: # the port opens once the model is downloaded and loaded, which may take an hour
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            failureThreshold: 720
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
          livenessProbe: # fails after a device fault, which only a restart clears
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 4, memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: models, mountPath: /cache}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: weft-models}

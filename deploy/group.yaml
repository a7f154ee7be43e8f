# Replicas of a model that spans machines: each is 8 ranks, on 2 pods of 4 GPUs. docs/deployment.md says how to apply it.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: weft-group
spec:
  replicas: 1
  startupPolicy: LeaderCreated # the leader cannot become ready until its workers have joined
  leaderWorkerTemplate:
    size: 2
    restartPolicy: RecreateGroupOnPodRestart # a rank cannot join a group that has failed
    leaderTemplate:
      metadata:
        labels:
          app: weft-group
          pool: weft # only the leader serves HTTP
      spec:
        automountServiceAccountToken: false
        securityContext: {runAsNonRoot: true, fsGroup: 65532}
        terminationGracePeriodSeconds: 130 # more than -drain-delay and -drain-timeout together
        containers:
          - name: weft
            image: registry.example/weft-cuda:dev
            command: [/weft, serve]
            args:
              - -m=meta-llama/Llama-3.3-70B-Instruct
              - -ranks=8
              - -join-timeout=1h
              - -gpus=0,1,2,3
              - -leader=:7070
              - -addr=:8080
              - -public-metrics
              - -backend=cuda
              - -memory-share=0.9
              - -drain-delay=5s
              - -drain-timeout=2m
            env: &env
              - name: WEFT_GROUP_KEY
                valueFrom:
                  secretKeyRef: {name: weft, key: group-key}
              - name: WEFT_API_KEY
                valueFrom:
                  secretKeyRef: {name: weft, key: api-key, optional: true}
              - name: HF_TOKEN
                valueFrom:
                  secretKeyRef: {name: weft, key: hf-token, optional: true}
            ports:
              - {name: http, containerPort: 8080}
              - {name: group, containerPort: 7070}
            startupProbe: # the port opens once every rank has loaded its share, which may take an hour
              httpGet: {path: /healthz, port: http}
              periodSeconds: 5
              failureThreshold: 720
            readinessProbe:
              httpGet: {path: /healthz, port: http}
              periodSeconds: 2
            livenessProbe: # fails once any rank has failed
              httpGet: {path: /healthz, port: http}
              timeoutSeconds: 5
            resources: &resources
              requests: {cpu: 8, memory: 64Gi}
              limits: {nvidia.com/gpu: 4}
            volumeMounts: &mounts
              - {name: models, mountPath: /cache}
              - {name: shm, mountPath: /dev/shm}
        volumes: &volumes
          - name: models
            persistentVolumeClaim: {claimName: weft-models}
          - name: shm # NCCL needs more shared memory than a container's 64 MiB
            emptyDir: {medium: Memory, sizeLimit: 8Gi}
    workerTemplate: # no probes: a worker has no HTTP port, and exits when its group fails
      metadata:
        labels:
          app: weft-group
      spec:
        automountServiceAccountToken: false
        securityContext: {runAsNonRoot: true, fsGroup: 65532}
        terminationGracePeriodSeconds: 140
        containers:
          - name: weft
            image: registry.example/weft-cuda:dev
            # A pod's first rank is its index times its GPUs. The shell works that out, and passes args on.
            command: [sh, -c, 'exec /weft worker -rank=$((LWS_WORKER_INDEX * 4)) "$@"', sh]
            args:
              - -m=meta-llama/Llama-3.3-70B-Instruct
              - -ranks=8
              - -join-timeout=1h
              - -gpus=0,1,2,3
              - -leader=$(LWS_LEADER_ADDRESS):7070
              - -backend=cuda
            env: *env
            lifecycle:
              preStop: # a signal would fail the requests that the leader is draining; the worker exits when that is done
                sleep: {seconds: 130}
            resources: *resources
            volumeMounts: *mounts
        volumes: *volumes
---
# Traffic between ranks is not encrypted, so no other pod may reach them. NCCL chooses its own ports, so none is named.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weft-group
spec:
  podSelector:
    matchLabels:
      app: weft-group
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app: weft-group

# llm-d's endpoint picker, in its default configuration: it weighs each pod's queue, cache use and likely prefixes.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weft-picker
spec:
  replicas: 1 # what it knows of prefixes is in its own memory
  selector:
    matchLabels:
      app: weft-picker
  template:
    metadata:
      labels:
        app: weft-picker
    spec:
      serviceAccountName: weft-picker
      terminationGracePeriodSeconds: 130 # answers stream through it, so it waits as long as a server does
      containers:
        - name: picker
          image: ghcr.io/llm-d/llm-d-router-endpoint-picker:v1.0.0
          args: [--pool-name=weft, --tracing=false]
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - {name: ext-proc, containerPort: 9002}
            - {name: health, containerPort: 9003}
          readinessProbe:
            grpc: {port: 9003, service: readiness}
          livenessProbe:
            grpc: {port: 9003, service: liveness}
          resources:
            requests: {cpu: 2, memory: 4Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: weft-picker
spec:
  selector:
    app: weft-picker
  ports:
    - name: ext-proc
      port: 9002
      targetPort: ext-proc
      appProtocol: kubernetes.io/h2c
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: weft-picker
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: weft-picker
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [inference.networking.k8s.io]
    resources: [inferencepools]
    verbs: [get, list, watch]
  - apiGroups: [llm-d.ai] # it watches these if the cluster defines them
    resources: [inferenceobjectives, inferencemodelrewrites]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: weft-picker
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: weft-picker
subjects:
  - kind: ServiceAccount
    name: weft-picker

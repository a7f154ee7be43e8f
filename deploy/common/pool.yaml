# The way of a request: from your Gateway, by the route, to the pod of the pool that the picker chooses.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: weft
spec:
  parentRefs:
    - name: inference-gateway
  rules:
    - matches: # all but /healthz and /metrics
        - path: {type: PathPrefix, value: /v1}
        - path: {type: Exact, value: /v2/rerank}
        - path: {type: Exact, value: /rerank}
        - path: {type: Exact, value: /tokenize}
        - path: {type: Exact, value: /detokenize}
      backendRefs:
        - group: inference.networking.k8s.io
          kind: InferencePool
          name: weft
      timeouts:
        request: 0s # no limit, since a gateway's default can cut a long answer short
---
apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: weft
spec:
  selector:
    matchLabels:
      pool: weft
  targetPorts:
    - number: 8080
  endpointPickerRef:
    name: weft-picker
    port:
      number: 9002
    failureMode: FailOpen # while the picker is down, the gateway chooses by itself
---
# The servers have no API key, which the picker could not send. So only it and the gateway may reach them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weft-pool
spec:
  podSelector:
    matchLabels:
      pool: weft
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app: weft-picker
        - podSelector:
            matchLabels:
              gateway.networking.k8s.io/gateway-name: inference-gateway
      ports:
        - port: 8080

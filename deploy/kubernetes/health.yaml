# Runs `gpuproof health` each minute on every GPU node, and serves its metrics at :9469/metrics.
# It takes no GPU from jobs. Set the image, and check the nodeSelector and runtimeClassName.
apiVersion: v1
kind: Namespace
metadata:
  name: gpuproof-health
  # Only this level of Pod Security allows the folder on the node.
  labels: {pod-security.kubernetes.io/enforce: privileged}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: gpuproof-health, namespace: gpuproof-health}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpuproof-health}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpuproof-health}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9469"}
    spec:
      # NVIDIA's GPU Operator sets this label.
      nodeSelector: {nvidia.com/gpu.present: "true"}
      # Where NVIDIA's runtime isn't the nodes' default:
      # runtimeClassName: nvidia
      tolerations: [{operator: Exists}]
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 5
      containers:
        - name: health
          image: registry.example.com/gpuproof
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              # Each pod has a host name of its own. It takes over the node's state, and its metrics name the node.
              sed -i "s/\"host\":\"[^\"]*\"/\"host\":\"$HOSTNAME\"/" "/state/$NODE.json" 2>/dev/null
              while :; do
                # The verdict is in the metrics, so its exit status isn't needed.
                gpuproof health --state "/state/$NODE.json" -o /tmp/health.json --force "$@" >/tmp/report.txt
                sed "s/$HOSTNAME/$NODE/g" /tmp/health.json >/tmp/node.json
                gpuproof export /tmp/node.json --as prometheus -o /metrics/metrics --force
                sleep 60 & wait $!
              done
            - sh
          # More options of `health`, such as ["--ordered", "8 x h100-sxm"].
          args: []
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # NVIDIA's runtime shows it every GPU, though it asks Kubernetes for none.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources:
            requests: {cpu: 20m, memory: 200Mi}
          securityContext: &unprivileged
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: metrics, mountPath: /metrics}
        - name: metrics
          image: registry.example.com/gpuproof
          command:
            - python3
            - -c
            - |
              import signal, sys
              from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
              signal.signal(signal.SIGTERM, lambda *_: sys.exit())
              SimpleHTTPRequestHandler.extensions_map[""] = "text/plain; version=0.0.4; charset=utf-8"
              ThreadingHTTPServer(("", 9469), SimpleHTTPRequestHandler).serve_forever()
          workingDir: /metrics
          ports: [{name: metrics, containerPort: 9469}]
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
          resources:
            requests: {cpu: 5m, memory: 30Mi}
          securityContext: *unprivileged
          volumeMounts:
            - {name: metrics, mountPath: /metrics, readOnly: true}
      volumes:
        # On the node, so that a new pod still knows of a GPU that has gone.
        - {name: state, hostPath: {path: /var/lib/gpuproof-health, type: DirectoryOrCreate}}
        - {name: metrics, emptyDir: {}}

# State is in Kafka, so workers need no disk and no identity.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: latelearn-worker
  labels:
    app.kubernetes.io/name: latelearn-worker
spec:
  replicas: 2 # one for each of LATELEARN_MODELS, and a standby
  selector:
    matchLabels:
      app.kubernetes.io/name: latelearn-worker
  template:
    metadata:
      labels:
        app.kubernetes.io/name: latelearn-worker
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # A Service called latelearn would otherwise set LATELEARN_… variables, which are our flags.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60 # SIGTERM writes a last checkpoint
      topologySpreadConstraints: # a standby is of most use on another node
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: latelearn-worker
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: latelearn
          args: [worker]
          env:
            - name: LATELEARN_METRICS_HOST
              value: 0.0.0.0
            - name: LATELEARN_METRICS_PORT
              value: "8000"
          envFrom:
            - configMapRef:
                name: latelearn-worker
            - secretRef: # LATELEARN_SASL_USERNAME and LATELEARN_SASL_PASSWORD
                name: latelearn-kafka
                optional: true
          ports:
            - name: metrics
              containerPort: 8000
          startupProbe: # a new pod first restores a model, or catches up to stand by
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: # the limit is for a worker at all its default limits; request what yours uses
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: cache, mountPath: /var/cache/latelearn}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}

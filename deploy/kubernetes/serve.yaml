# The models come from Kafka, so any number of these can share the requests.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: latelearn-serve
  labels:
    app.kubernetes.io/name: latelearn-serve
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: latelearn-serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: latelearn-serve
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      # A Service called latelearn would otherwise set LATELEARN_… variables, which are our flags.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60 # SIGTERM finishes the requests, and records their rows
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: serve
          image: latelearn
          args: [serve]
          env:
            - name: LATELEARN_HOST
              value: 0.0.0.0
            - name: LATELEARN_PORT
              value: "8080"
            - name: LATELEARN_TOKEN
              valueFrom:
                secretKeyRef: {name: latelearn-serve, key: token}
          envFrom:
            - configMapRef:
                name: latelearn-worker
            - secretRef:
                name: latelearn-kafka
                optional: true
          ports:
            - name: http
              containerPort: 8080
          lifecycle:
            preStop: # requests still come until the Service has dropped the pod
              exec:
                command: [sleep, "5"]
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources: # the limit allows for two full entity stores, while one replaces the other
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 4Gi}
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
---
apiVersion: v1
kind: Service
metadata:
  name: latelearn-serve
spec:
  selector:
    app.kubernetes.io/name: latelearn-serve
  ports:
    - {name: http, port: 8080, targetPort: http}

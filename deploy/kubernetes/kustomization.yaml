apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - worker.yaml
  - serve.yaml

# Where you pushed the image.
images:
  - name: latelearn
    newName: registry.example.com/latelearn
    newTag: 0.1.0

# Any flag of `latelearn worker` or `latelearn serve`. A change here restarts both.
configMapGenerator:
  - name: latelearn-worker
    literals:
      - LATELEARN_BOOTSTRAP_SERVERS=kafka:9092
      - LATELEARN_STREAM=latelearn
      - LATELEARN_MODEL=skipe-rnn

name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: Lint and test, with Kafka from testcontainers
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      LATELEARN_TEST_BROKER: container
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v5 # for the tests of the local broker itself
        with:
          distribution: temurin
          java-version: "17"
      - name: Install the tools that the deployment tests run
        run: |
          sudo apt-get update
          sudo apt-get install --yes --no-install-recommends prometheus
          "$CONDA/bin/conda" create --yes --prefix "$RUNNER_TEMP/tools" \
            --override-channels --channel conda-forge actionlint docker-compose
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - run: .ci/run

  compose:
    name: Build the image and start the stack
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
        working-directory: deploy
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker compose up --build --wait --wait-timeout 600
      - name: Workers do not run as root
        run: test "$(docker compose exec -T worker-skipe-rnn id -u)" != 0
      - name: No container had to compile
        run: test "$(docker compose logs | grep --count 'compiling, once')" = 0
      - name: The server answers
        run: >-
          curl --fail-with-body --silent --show-error 'http://127.0.0.1:8080/predict?record=false'
          --data '{"id": "a", "features": {"x1": 1}}'
      - name: Grafana has the dashboard
        run: curl --fail --silent --show-error --output /dev/null http://127.0.0.1:3000/api/dashboards/uid/latelearn
      - name: Grafana sees all three models learn
        run: |
          for _ in $(seq 60); do
            curl --silent --get --data-urlencode 'query=latelearn_recent_accuracy > 0.6' \
              http://127.0.0.1:3000/api/datasources/proxy/uid/prometheus/api/v1/query \
              | jq --exit-status '.data.result | length == 3' && exit 0
            sleep 5
          done
          exit 1
      - if: failure()
        run: docker compose logs --tail 200
      - if: always()
        run: docker compose down --volumes

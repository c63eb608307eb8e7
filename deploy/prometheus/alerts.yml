# Counters travel with a model's checkpoint, and step back to it after a crash. rate() and
# increase() would read that as a huge rise, so these rules compare levels. Each first reduces to
# one series a partition, so that a move to another worker neither counts twice nor restarts `for`.
groups:
  - name: latelearn
    rules:
      # Labels as they arrive. latelearn_labels_total counts them only once they are learnt, which
      # --settle-after puts off, and stands in where histograms are not kept.
      - record: partition:labels_received:max
        expr: |
          max by (stream, model, partition) (latelearn_label_delay_seconds_count)
          or max by (stream, model, partition) (latelearn_labels_total)

      - record: partition:rows_received:max
        expr: max by (stream, model, partition) (latelearn_predictions_total)

      - alert: LatelearnAccuracyBelowBaseline
        expr: |
          max by (stream, model, partition) (latelearn_recent_accuracy) + 0.02
          < max by (stream, model, partition) (
              latelearn_recent_no_change_accuracy > latelearn_recent_majority_accuracy
              or latelearn_recent_majority_accuracy
            )
          and max by (stream, model, partition) (latelearn_scored_total) >= 1000
          unless max by (stream, model, partition) (latelearn_recent_positive_share) < 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} does worse than a trivial guess"
          description: >-
            Recent accuracy is over 2 points below that of repeating the latest label or of
            answering the commonest one. See whether features moved at the same time, and mend
            their producer if so. Check that labels still mean what they did. If the data is
            sound, compare models on a sample with `latelearn evaluate`. --balanced, --threshold and
            --alert-rate give up accuracy on purpose, so silence this alert for them.

      - alert: LatelearnFlagsNothing
        expr: |
          20 * max by (stream, model, partition) (latelearn_recent_flagged_share)
          <= (
              max by (stream, model, partition) (latelearn_recent_positive_share)
              or 0 * max by (stream, model, partition) (latelearn_recent_flagged_share)
            )
          and max by (stream, model, partition) (latelearn_predictions_total) >= 5000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} flags next to nothing"
          description: >-
            Of the latest 10,000 rows it flags none, or under a twentieth as many as are positive.
            A rare class is seldom the likeliest one, so give the worker --alert-rate or a lower
            --threshold: it keeps its model. If it has one already, see whether labels still come,
            and whether calibration has fallen.

      - alert: LatelearnFlagsTooMuch
        # The first half needs no label to have been scored.
        expr: |
          (
            max by (stream, model, partition) (latelearn_recent_flagged_share) > 0.9
              unless max by (stream, model, partition) (latelearn_recent_positive_share) > 0.7
            or max by (stream, model, partition) (latelearn_recent_flagged_share) > 0.25
              and max by (stream, model, partition) (latelearn_recent_flagged_share)
                > 20 * max by (stream, model, partition) (latelearn_recent_positive_share)
          )
          and max by (stream, model, partition) (latelearn_predictions_total) >= 1000
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} flags far more rows than are positive"
          description: >-
            It flags nearly every row, or over a quarter of them and 20 times the share of
            positives. If it has learnt wrong labels, go back with `latelearn model rollback`. If
            only positives are labelled, it needs --label-on-expiry. Otherwise raise --threshold,
            or give --alert-rate.

      - alert: LatelearnOneClass
        expr: |
          (
            max by (stream, model, partition) (latelearn_classes) == 1
            or max by (stream, model, partition) (latelearn_recent_positive_share) == 1
              and max by (stream, model, partition) (latelearn_recent_positives) >= 100
          )
          and max by (stream, model, partition) (latelearn_predictions_total) >= 10000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} is taught only one class"
          description: >-
            All its labels are the same, so its accuracy means nothing. If only positives are
            labelled, give --label-on-expiry. If it has that, no positive has found its row yet:
            check the labels topic, and its ids and keys.

      - alert: LatelearnRanksByChance
        expr: |
          max by (stream, model, partition) (latelearn_recent_roc_auc) < 0.55
          and max by (stream, model, partition) (latelearn_recent_positives) >= 50
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} ranks positives no better than chance"
          description: >-
            Recent ROC AUC is under 0.55, so no threshold can help. See whether features moved or
            went missing, and whether labels still mean what they did. If it has learnt wrong
            labels, go back with `latelearn model rollback`.

      - alert: LatelearnMiscalibrated
        expr: |
          abs(log2(max by (stream, model, partition) (latelearn_recent_calibration))) > 1
          and max by (stream, model, partition) (latelearn_recent_positives) >= 50
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} has probabilities that are off by a factor of two"
          description: >-
            It expects over twice the positives that came, or under half. Too many may mean that
            labels are being lost, and too few that an attack has begun. If one class is labelled
            sooner than the other, give --settle-after. A --balanced model is like this on
            purpose, so silence this alert for it.

      - alert: LatelearnErrorAboveBaseline
        expr: |
          max by (stream, model, partition) (latelearn_recent_mae)
          > 1.05 * max by (stream, model, partition) (
              latelearn_recent_last_value_mae < latelearn_recent_running_mean_mae
              or latelearn_recent_running_mean_mae
            )
          and max by (stream, model, partition) (latelearn_scored_total) >= 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} estimates worse than a trivial guess"
          description: >-
            Recent MAE is over 5% above that of repeating the latest label or of answering the
            mean. See whether features moved at the same time, and whether the labels changed
            their unit. If it has learnt wrong labels, go back with `latelearn model rollback`.

      - alert: LatelearnIntervalsTooNarrow
        expr: |
          max by (stream, model, partition) (latelearn_recent_coverage) < 0.8
          and max by (stream, model, partition) (latelearn_scored_total) >= 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} has 90% intervals that hold under 80%"
          description: >-
            The labels have changed faster than the intervals could follow. They widen by
            themselves as labels come, so until then trust them less. If it lasts and small labels
            come sooner than large ones, give --settle-after.

      - alert: LatelearnLabelsStopped
        # Silence counts once the rows in it would usually have brought 15 labels. The longer
        # windows are for feeds of rare positives.
        expr: |
          partition:labels_received:max == min_over_time(partition:labels_received:max[15m])
            and (partition:rows_received:max - min_over_time(partition:rows_received:max[15m]))
              * partition:labels_received:max / partition:rows_received:max > 15
          or partition:labels_received:max == min_over_time(partition:labels_received:max[3h])
            and (partition:rows_received:max - min_over_time(partition:rows_received:max[3h]))
              * partition:labels_received:max / partition:rows_received:max > 15
          or partition:labels_received:max == min_over_time(partition:labels_received:max[2d])
            and (partition:rows_received:max - min_over_time(partition:rows_received:max[2d]))
              * partition:labels_received:max / partition:rows_received:max > 15
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} gets rows but no labels"
          description: >-
            No label has found its row for 30 minutes or more, in which many were to be expected,
            so the scores are old news. With --label-on-expiry the model is meanwhile learning
            that nothing is positive. If the labels topic is silent, restart its producer: rows
            wait up to --max-age, and nothing is lost before that. If labels are waiting or
            orphaned, their ids or keys no longer match the rows'. If they are dead letters, read
            the reason. Where labels come in a daily batch, keep only this rule's longest window.

      # Rows that still wait are no cause for alarm, and are left out of the second condition.
      - alert: LatelearnScoresCoverFewRows
        expr: |
          max by (stream, model, partition) (latelearn_scored_share) < 0.8
          and max by (stream, model, partition) (
            0.8 * (latelearn_predictions_total - latelearn_rows_repeated_total - latelearn_rows_waiting)
            - latelearn_scored_total
          ) > 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The scores of {{ $labels.stream }}/{{ $labels.partition }} cover {{ $value | humanizePercentage }} of its rows"
          description: >-
            Many rows have stopped waiting without a label, so the scores are those of the rows whose
            labels came in time. Raise or leave out --max-age. If only positives get a label, give
            --label-on-expiry.

      - alert: LatelearnRowsDropped
        expr: |
          max by (stream, model, partition) (latelearn_rows_expired_total{limit="count"})
          > max by (stream, model, partition) (
              max_over_time(latelearn_rows_expired_total{limit="count"}[1h] offset 15m)
            )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} has more waiting rows than fit"
          description: >-
            Only a random sample of the rows is kept, so the labels of the others are not learnt.
            Raise --max-waiting or --max-waiting-values if there is memory for it. Otherwise lower
            --max-age, or raise --models.

      - alert: LatelearnRowsDoNotFit
        expr: |
          max by (stream, model, partition) (deriv(latelearn_rows_unfit_total[5m]))
          > 0.5 * max by (stream, model, partition) (deriv(latelearn_predictions_total[5m]) > 0)
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "Most rows of {{ $labels.stream }}/{{ $labels.partition }} do not fit the model"
          description: >-
            They lack a feature that the model knows, and have one that it does not, so its answers
            are poor until it has learnt the new name. The worker's log names both. Mostly a
            producer has renamed a field, or the model was trained on other columns.

      - alert: LatelearnLagGrowing
        expr: |
          max by (stream, model, partition, input) (latelearn_consumer_lag) > 10000
          and deriv(max by (stream, model, partition, input) (latelearn_consumer_lag)[5m:30s]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} falls behind on {{ $labels.input }}"
          description: >-
            Records arrive faster than they are applied. If the worker uses a whole core, raise
            its CPU limit, or --models with a worker for each. If it does not, look at the
            broker and the network. Act before the topic's retention reaches the worker's offset,
            since a worker refuses to skip deleted records.

      - alert: LatelearnPartitionStalled
        expr: |
          max by (stream, model, partition, input) (latelearn_partitions_stalled) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "A partition of {{ $labels.input }} delivers nothing to {{ $labels.stream }}"
          description: >-
            It has records, but the worker cannot fetch them. The rows of other partitions are still
            answered, and their labels learnt. Look for a
            partition without a leader, or a broker that the worker cannot reach.

      - alert: LatelearnCheckpointStale
        # An idle model writes no checkpoint, and needs none.
        expr: |
          min by (stream, model, partition) (latelearn_checkpoint_age_seconds) > 600
          and max by (stream, model, partition) (latelearn_predictions_total + latelearn_labels_total)
            > min by (stream, model, partition) (
                min_over_time(latelearn_predictions_total[5m]) + min_over_time(latelearn_labels_total[5m])
              )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} learns without checkpoints"
          description: >-
            The model has changed, but was last saved over 10 minutes ago. A crash now would lose
            nothing while the input is still in Kafka, but all that work would be done again. Read
            the worker's log, check its --checkpoint-interval, and check that the
            checkpoints topic and the broker's transaction log have their replicas in sync.

      - alert: LatelearnDeadLetters
        # Against 0 for a new series, so that bad records met before the first scrape count too.
        # A model of another kind that takes over carries the count on.
        expr: |
          max by (stream, model, partition, reason) (latelearn_dead_letters_total)
          > ignoring (model) group_left () (
              max by (stream, partition, reason) (
                max_over_time(latelearn_dead_letters_total[6h] offset 15m)
              )
              or 0 * max by (stream, partition, reason) (latelearn_dead_letters_total)
            )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} got bad records: {{ $labels.reason }}"
          description: >-
            Records were set aside in the last 15 minutes. The model is unharmed, but such a row
            gets no prediction and such a label is not learnt. Read the dead-letter topic: each
            record keeps its key and bytes, and its headers give the reason and the source offset.
            Mend the producer, then send the corrected records to their topic again.

      - alert: LatelearnCheckpointDamaged
        expr: |
          max by (stream, model, partition) (latelearn_checkpoint_fallbacks_total)
          > ignoring (model) group_left () (
              max by (stream, partition) (
                max_over_time(latelearn_checkpoint_fallbacks_total[6h] offset 1h)
              )
              or 0 * max by (stream, partition) (latelearn_checkpoint_fallbacks_total)
            )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} fell back to an older checkpoint"
          description: >-
            The latest checkpoint could not be read, so the worker went on from the one before.
            Nothing is lost, though some predictions were sent again. Find the cause before it
            takes both: another producer on the checkpoints topic, a change to that topic's
            cleanup policy, or a broker's disk. Keep a copy with `latelearn model export`.

      - alert: LatelearnPartitionUnowned
        expr: |
          max by (stream, partition) (max_over_time(latelearn_predictions_total[6h]))
          unless max by (stream, partition) (latelearn_predictions_total)
          unless on (stream) (
            count by (stream) (max by (stream, partition) (latelearn_models))
            >= max by (stream) (latelearn_models)
          )
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "No worker reports {{ $labels.stream }}/{{ $labels.partition }}"
          description: >-
            Its rows get no predictions, or Prometheus cannot reach its worker, and no other alert
            can fire for it. A worker that refuses to start says why in its last line of log. Mend
            that and start it: it goes on from the checkpoint. If the stream was retired, this
            alert ends by itself after 6 hours.

      - alert: LatelearnRestoreStuck
        expr: |
          sum by (stream) (latelearn_partitions_unserved) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A worker of {{ $labels.stream }} cannot take over a model"
          description: >-
            It has been given the model, but has not restored it, and it will not start
            afresh while there may be one. The worker's log says what it is waiting for. Mostly
            that is a leader for the checkpoints topic, or the transaction coordinator.

      - alert: LatelearnErrorsRose
        expr: |
          max by (stream, model, partition) (latelearn_error_alarms_total)
          > max by (stream, model, partition) (
              max_over_time(latelearn_error_alarms_total[1h] offset 15m)
            )
        labels:
          severity: info
        annotations:
          summary: "The error rate of {{ $labels.stream }}/{{ $labels.partition }} rose"
          description: >-
            Errors rose by more than they usually vary, among rows that are as old as their labels
            are late. The model keeps learning and often recovers, so first watch recent accuracy.
            If a feature moved too, suspect its producer. If none did, the link between features
            and labels has changed.

      - alert: LatelearnSuspectLabels
        # Its value is the version. That series goes when the model is changed, which ends the alert.
        expr: |
          max by (stream, partition) (latelearn_version_before_label_alarm)
          and max by (stream, partition) (latelearn_label_alarms_total)
            > max by (stream, partition) (
                max_over_time(latelearn_label_alarms_total[6h] offset 6h)
                or 0 * latelearn_label_alarms_total
              )
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.stream }}/{{ $labels.partition }} has learnt suspect labels since version
            {{ $value | printf "%.0f" }}
          description: >-
            A batch of labels has contradicted the model far more than labels usually do. Ask their
            producer whether they are true. If not, stop it, and run `latelearn model rollback
            --stream {{ $labels.stream }} --to {{ $value | printf "%.0f" }}`. Version 0 means that
            none is old enough. If they are true, as after an attack, the model needs them.

      - alert: LatelearnFeatureMoved
        # A feature joins the list of the latest movers by moving, so a new series is compared with 0.
        expr: |
          max by (stream, model, partition, feature) (latelearn_feature_alarms_total)
          > (
              max by (stream, model, partition, feature) (
                max_over_time(latelearn_feature_alarms_total[6h] offset 15m)
              )
              or 0 * max by (stream, model, partition, feature) (latelearn_feature_alarms_total)
            )
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.feature }} moved in {{ $labels.stream }}/{{ $labels.partition }}"
          description: >-
            The feature's presence, mean or spread left its usual range in the last 15 minutes.
            Ask whether its producer changed a unit, a default or a name, and mend that there. A
            real change in the world needs no action, but trust the estimated accuracy less until
            labels for the new rows have come.

      - alert: LatelearnChallengerFailed
        expr: |
          max by (stream, partition) (latelearn_challenger_failures_total)
          > max by (stream, partition) (
              max_over_time(latelearn_challenger_failures_total[6h] offset 1h)
              or 0 * latelearn_challenger_failures_total
            )
        labels:
          severity: warning
        annotations:
          summary: "The challenger of {{ $labels.stream }}/{{ $labels.partition }} has failed"
          description: >-
            It has been dropped, and the champion goes on unharmed. `latelearn model compare` and
            the worker's log give the error. Mend that, and run `latelearn model challenge` again.

  # These counters belong to a process and begin at 0 with it, so increase() is right for them.
  - name: latelearn-serve-and-route
    rules:
      - alert: LatelearnServeLosesRows
        expr: |
          sum by (stream, reason) (increase(latelearn_serve_unrecorded_rows_total[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "serve answered rows of {{ $labels.stream }} that it could not record"
          description: >-
            Callers got their answers, but these rows never reached the features topic, so their
            labels will not be learnt. With queue_full, Kafka has been away for longer than the
            queue lasts. With not_delivered, the log gives the cause.

      - alert: LatelearnServeWithoutKafka
        expr: |
          min by (stream) (latelearn_serve_kafka_up) == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "serve cannot follow the models of {{ $labels.stream }}"
          description: >-
            It goes on answering from the model that it has, which grows old. Rows queue up in its
            memory, and are lost if it is stopped or the queue fills. Mend its way to Kafka, and
            do not restart it meanwhile.

      - alert: LatelearnServeRefusedModel
        expr: |
          sum by (stream) (increase(latelearn_serve_model_failures_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: "serve could not use a checkpoint of {{ $labels.stream }}"
          description: >-
            It goes on answering from the model before. Its log gives the cause. Mostly it is
            older than the workers, or lacks the flags that a model of your own needs.

      - alert: LatelearnServeErrors
        expr: |
          sum by (stream) (rate(latelearn_serve_requests_total{code=~"5.."}[5m]))
          > 0.01 * sum by (stream) (rate(latelearn_serve_requests_total[5m]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "serve fails over 1% of the requests for {{ $labels.stream }}"
          description: >-
            Callers get no prediction. With status 503 it has no model yet, so see that a worker
            runs and has written a checkpoint. With 500, its log has the cause.

      - alert: LatelearnRouteBehind
        expr: |
          max by (stream, input) (latelearn_route_lag) > 10000
          and deriv(max by (stream, input) (latelearn_route_lag)[5m:30s]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "route falls behind on {{ $labels.input }} of {{ $labels.stream }}"
          description: >-
            Records arrive faster than they are copied, so the workers get them late. If route
            keeps restarting, its log says why. Otherwise give it more CPU, before the source's
            retention deletes what it has not read.

      - alert: LatelearnRouteRestarting
        expr: |
          sum by (stream) (increase(latelearn_route_restarts_total[10m])) > 3
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "route keeps failing for {{ $labels.stream }}"
          description: >-
            It begins again from what it had committed, so nothing is lost or copied twice. Its
            log gives the cause. Check the brokers, and that only one route runs for this stream.

# Counters travel with a partition's checkpoint, and step back to it after a crash. rate() and
# increase() would read that as a huge rise, so these rules compare levels. Each first reduces to
# one series a partition, so that a move to another worker neither counts twice nor restarts `for`.
groups:
  - name: latelearn
    rules:
      - alert: LatelearnAccuracyBelowBaseline
        expr: |
          max by (stream, model, partition) (latelearn_recent_accuracy) + 0.02
          < max by (stream, model, partition) (
              latelearn_recent_no_change_accuracy > latelearn_recent_majority_accuracy
              or latelearn_recent_majority_accuracy
            )
          and max by (stream, model, partition) (latelearn_scored_total) >= 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} does worse than a trivial guess"
          description: >-
            Recent accuracy is over 2 points below that of repeating the latest label or of
            answering the commonest one. See whether features moved at the same time, and mend
            their producer if so. Check that labels still mean what they did. If the data is
            sound, compare models on a sample with `latelearn evaluate`. A --balanced model gives
            up accuracy on purpose, so silence this alert for it.

      - alert: LatelearnLabelsStopped
        expr: |
          max by (stream, model, partition) (latelearn_labels_total) > 0
          and max by (stream, model, partition) (latelearn_labels_total)
            == min by (stream, model, partition) (min_over_time(latelearn_labels_total[15m]))
          and max by (stream, model, partition) (latelearn_predictions_total)
            > min by (stream, model, partition) (min_over_time(latelearn_predictions_total[15m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.stream }}/{{ $labels.partition }} gets rows but no labels"
          description: >-
            No label has been learnt for 30 minutes, so accuracy is old news. If the labels topic
            is silent, restart its producer: rows wait up to --max-age, and nothing is lost before
            that. If labels are waiting or orphaned, their ids or keys no longer match the rows'.
            If they are dead letters, read the reason. Where labels come in a daily batch, lengthen
            this rule's windows.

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
            Records arrive faster than they are applied. If the worker uses a whole core, add
            workers, up to one a partition, or raise its CPU limit. If it does not, look at the
            broker and the network. Act before the topic's retention reaches the worker's offset,
            since a worker refuses to skip deleted records.

      - alert: LatelearnCheckpointStale
        # An idle partition writes no checkpoint, and needs none.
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
        expr: |
          max by (stream, model, partition, reason) (latelearn_dead_letters_total)
          > (
              max by (stream, model, partition, reason) (
                max_over_time(latelearn_dead_letters_total[6h] offset 15m)
              )
              or 0 * max by (stream, model, partition, reason) (latelearn_dead_letters_total)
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
          > (
              max by (stream, model, partition) (
                max_over_time(latelearn_checkpoint_fallbacks_total[6h] offset 1h)
              )
              or 0 * max by (stream, model, partition) (latelearn_checkpoint_fallbacks_total)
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

# Prometheus alert rules for the .prom file of a nightly run, which node_exporter's
# textfile collector serves. Add this file to rule_files in prometheus.yml.
#
# The gauges change once a night, so no rule waits with "for".
groups:
  - name: epbench
    rules:
      - alert: EpbenchCaseFailed
        expr: epbench_case_ok == 0
        labels:
          severity: critical
        annotations:
          summary: A case in mode {{ $labels.mode }} failed, had wrong data or missed a limit.

      - alert: EpbenchGateFailed
        expr: epbench_compare_failed == 1
        labels:
          severity: warning
        annotations:
          summary: The last run failed its comparison with the baseline. See latest.html for the cases.

      # Among a night's many records, one can name a node by chance. Most repeats of a case must agree.
      - alert: EpbenchSuspectNode
        expr: max by (job, instance, host) (epbench_suspect_ratio) > 0.5
        labels:
          severity: critical
        annotations:
          summary: Node {{ $labels.host }} holds up the other ranks. Check it, or drain it.

      # The left side only supplies the rank for the summary.
      - alert: EpbenchStalls
        expr: epbench_stall_rank and epbench_stalled_time_ratio > 0.1
        labels:
          severity: warning
        annotations:
          summary: >-
            Stalled steps took over 10% of a case's time.
            {{ if ge $value 0.0 }}Rank {{ $value }} caused them.{{ else }}No single rank caused them.{{ end }}

      - alert: EpbenchNoRecentResults
        expr: >-
          time() - max by (job, instance) (epbench_case_timestamp_seconds) > 36 * 3600
          or absent_over_time(epbench_case_timestamp_seconds[1h])
        labels:
          severity: warning
        annotations:
          summary: There are no results from the last 36 hours. Check the nightly job and node_exporter.

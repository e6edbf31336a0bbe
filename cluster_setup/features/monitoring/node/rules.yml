# One fault is one alert: each rule leaves out the nodes that are excused, and those on which a rule above it has found
# the cause. That outlasts the cause by some minutes, as its effects do. Alertmanager needs no rules of its own for it.
groups:
  - name: cluster-setup
    interval: 15s
    rules:
      # The devices' metrics, with the job and the user that hold each.
      - record: cluster:device_holder
        expr: >-
          max by (node, gres_index, job_id, user) (cluster_device_holder)
          or on (node, gres_index) count by (node, gres_index) (cluster_device_use_ratio or cluster_device_celsius) ^ 0
      - record: cluster:device_use:ratio
        expr: cluster_device_use_ratio * on (node, gres_index) group_left (job_id, user) cluster:device_holder
      - record: cluster:device_memory:ratio
        expr: cluster_device_memory_ratio * on (node, gres_index) group_left (job_id, user) cluster:device_holder
      - record: cluster:device_temperature:celsius
        expr: cluster_device_celsius * on (node, gres_index) group_left (job_id, user) cluster:device_holder
      - record: cluster:device_power:watts
        expr: cluster_device_watts * on (node, gres_index) group_left (job_id, user) cluster:device_holder
      - record: cluster:device_errors:count
        expr: cluster_device_errors * on (node, gres_index) group_left (job_id, user) cluster:device_holder
      - record: cluster:user_device_use:ratio
        expr: avg by (user) (cluster:device_use:ratio{user!=""})

      - record: cluster:excused
        expr: max by (node) (max_over_time(cluster_slurm_node_set_aside[1m]))
      - alert: NodeDown
        expr: max by (node) (up{job="cluster-setup"}) == 0 unless on (node) cluster:excused
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} does not answer"
          cause: It is down or cut off, or its service cluster-setup-exporter has stopped.
          fix: Check its power and its network, then run `cluster-setup verify`.

      - record: cluster:cause
        labels: {kind: node}
        expr: max by (node) (min_over_time(up{job="cluster-setup"}[45s])) == 0 or cluster:excused
      # A node that falls silent has not got better, so it keeps the alerts that rest on its own metrics.
      - record: cluster:unheard
        expr: ALERTS{alertstate="firing"} and on (node) cluster:cause{kind="node"} unless on (node) cluster:excused
      - alert: DaemonDown
        expr: >-
          count by (node) (cluster_daemon_up == 0) unless on (node) cluster:cause{kind="node"}
          or count by (node) (cluster:unheard{alertname="DaemonDown"})
        for: 45s
        labels: {severity: critical}
        annotations:
          summary: "A daemon that jobs need has stopped on {{ $labels.node }}"
          cause: >-
            Not running:{{ range printf "cluster_daemon_up{node=%q} == 0" $labels.node | query | sortByLabel "unit" }}
            {{ .Labels.unit }}{{ end }}.
          fix: Run `cluster-setup verify`, which looks for why. `cluster-setup provision INVENTORY` starts it again.

      - record: cluster:cause
        labels: {kind: daemon}
        expr: min by (node) (min_over_time(cluster_daemon_up[2m])) == 0
      - record: cluster:clock_ahead:seconds
        expr: max by (node) (node_time_seconds{job="cluster-setup"} - timestamp(node_time_seconds{job="cluster-setup"}))
      - alert: ClockSkew
        expr: >-
          abs(cluster:clock_ahead:seconds) > 5 unless on (node) cluster:excused
          or count by (node) (cluster:unheard{alertname="ClockSkew"})
        for: 90s
        labels: {severity: critical}
        annotations:
          summary: "The clock of {{ $labels.node }} is wrong"
          cause: It differs from that of Prometheus by {{ $value | printf "%.0f" }} s. MUNGE fails from 300 s on.
          fix: Run `cluster-setup verify`, which finds the clock that is wrong and prints the command that sets it.

      - record: cluster:cause
        labels: {kind: clock}
        expr: abs(cluster:clock_ahead:seconds) > 5
      # A check that fails for lack of space is left to the disks' own alerts, if one of those applies.
      - record: cluster:disk_full
        expr: >-
          max by (node) (max_over_time(cluster:disk_used:ratio[2m]) >= 0.9 or cluster_disk_free_inodes / cluster_disk_inodes < 0.05)
      - record: cluster:check_failed
        expr: >-
          cluster_check_failed == 1
          unless (cluster_check_failed{kind="node", cause=~".*(MB free|out of inodes|No space).*"} and on (node) cluster:disk_full)
          unless (cluster_check_failed{kind="share", cause=~".*(MB free|out of inodes|No space).*"} and on () cluster:disk_full)
      - record: cluster:server_down
        expr: >-
          min by (node) (min_over_time(up{job="cluster-setup"}[2m]) or min_over_time(cluster_daemon_up{unit=~"nfs.*"}[2m])) == 0
          unless on (node) cluster:excused
      - alert: ShareUnavailable
        expr: >-
          count by (node) (
            cluster:check_failed{kind="share"}
            unless on (server) label_replace(cluster:server_down, "server", "$1", "node", "(.*)")
          ) unless on (node) cluster:cause{kind="node"}
          or count by (node) (cluster:unheard{alertname="ShareUnavailable"})
        for: 100s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.node }} cannot use a share"
          cause: >-
            {{ with printf "cluster_check_failed{node=%q,kind='share'} == 1" $labels.node | query | sortByLabel "check" }}
            {{- . | first | label "cause" }}{{ end }}.
          fix: Run `cluster-setup verify`, which tells a stale mount from a dead server and prints the fix.

      - alert: DeviceFault
        expr: >-
          count by (node) (cluster_device_errors > 0 or cluster_check_failed{kind="devices"} == 1)
          unless on (node) cluster:excused
          or count by (node) (cluster:unheard{alertname="DeviceFault"})
        for: 75s
        labels: {severity: critical}
        annotations:
          summary: "A device of {{ $labels.node }} has failed"
          cause: >-
            {{ range printf "cluster_device_errors{node=%q} > 0" $labels.node | query | sortByLabel "device" }}Device
            {{ .Labels.device }} reports errors. {{ end }}
            {{- range printf "cluster_check_failed{node=%q,kind='devices'} == 1" $labels.node | query }}
            {{- .Labels.cause }}.{{ end }}
          fix: Take the node out with `cluster-setup drain`. `cluster-setup verify` says whether a reboot will do.

      - alert: NodeCheckFailed
        expr: >-
          count by (node) (cluster:check_failed{kind="node"}) unless on (node) cluster:cause{kind=~"node|daemon"}
          or count by (node) (cluster:unheard{alertname="NodeCheckFailed"})
        for: 100s
        labels: {severity: critical}
        annotations:
          summary: "Jobs would fail on {{ $labels.node }}"
          cause: >-
            {{ with printf "cluster_check_failed{node=%q,kind='node'} == 1" $labels.node | query | sortByLabel "check" }}
            {{- . | first | label "cause" }}{{ end }}.
          fix: Run `cluster-setup verify`, which prints the fix.

      - record: cluster:cause
        labels: {kind: check}
        expr: max by (node) (cluster_check_failed or cluster_device_errors) > 0
      - alert: NodeOutOfService
        expr: count by (node) (cluster_slurm_node_faulty) unless on (node) max_over_time(cluster:cause[3m])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Slurm gives {{ $labels.node }} no jobs"
          cause: >-
            It lists the node as
            {{ range printf "cluster_slurm_node_faulty{node=%q}" $labels.node | query }}{{ .Labels.cause }}{{ end }}.
          fix: Run `cluster-setup verify`, which prints the fix.
      - alert: SlurmSilent
        expr: max by (node) (cluster_slurm_up) == 0 unless on (node) cluster:cause{kind="daemon"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Slurm's controller on {{ $labels.node }} does not answer"
          cause: slurmctld runs, but lists no nodes or jobs.
          fix: Run `cluster-setup verify`, which prints the fix.

      - alert: JobHung
        expr: count by (node, job_id, user) (cluster_job_hung) unless on (node) cluster:cause{kind="node"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} hangs on {{ $labels.node }}"
          cause: None of its ranks has made progress for over 5 minutes.
          fix: "`cluster-setup stacks {{ $labels.job_id }}` shows where each rank is, and `cancel` ends the job."
      - alert: DevicesIdle
        expr: >-
          count by (node, job_id, user) (
            max_over_time(cluster:device_use:ratio{job_id!=""}[1h]) < 0.03
            and cluster:device_use:ratio and cluster:device_use:ratio offset 1h
          ) unless on (job_id) cluster_job_hung
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} of {{ $labels.user }} leaves devices idle on {{ $labels.node }}"
          cause: It holds {{ $value }} there that have done no work for an hour.
          fix: Ask {{ $labels.user }} to end the job, or to ask for fewer devices.

      # A disk's pace is the least that it has lost in any period of the last three, so one big file is no trend.
      # The shorter the periods, the sooner the disk must be full to count.
      - record: cluster:disk_free:bytes
        expr: max by (node, path) (cluster_disk_free_bytes)
      - record: cluster:disk_used:ratio
        expr: max by (node, path) (cluster_disk_used_bytes / (cluster_disk_used_bytes + cluster_disk_free_bytes > 0))
      - record: cluster:disk_loss:rate1h
        expr: (cluster:disk_free:bytes offset 1h - cluster:disk_free:bytes) / 3600
      - record: cluster:disk_left:seconds
        labels: {period: 1h}
        expr: >-
          cluster:disk_free:bytes / (min_over_time(cluster:disk_loss:rate1h[2h]) > 0) < 24 * 3600
          and cluster:disk_loss:rate1h offset 2h
      - record: cluster:disk_loss:rate10m
        expr: (cluster:disk_free:bytes offset 10m - cluster:disk_free:bytes) / 600
      - record: cluster:disk_left:seconds
        labels: {period: 10m}
        expr: >-
          cluster:disk_free:bytes / (min_over_time(cluster:disk_loss:rate10m[20m]) > 0) < 3 * 3600
          and cluster:disk_loss:rate10m offset 20m
      - record: cluster:disk_loss:rate30s
        expr: (cluster:disk_free:bytes{path!="/dev/shm"} offset 30s - cluster:disk_free:bytes) / 30
      - record: cluster:disk_left:seconds
        labels: {period: 30s}
        expr: >-
          cluster:disk_free:bytes / (min_over_time(cluster:disk_loss:rate30s[1m]) > 0) < 1800
          and cluster:disk_loss:rate30s offset 1m
      # A disk that fills at a stroke waits 45 s, for the scan of its users.
      - alert: DiskFilling
        expr: >-
          count by (node, path) (
            max_over_time(cluster:disk_used:ratio[2m]) >= 0.9 and max_over_time(cluster:disk_used:ratio[2m] offset 45s) >= 0.9
            or max_over_time(cluster:disk_left:seconds[2m])
          ) unless on (node) cluster:excused
          or count by (node, path) (cluster:unheard{alertname="DiskFilling"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.node }} is filling up"
          cause: >-
            {{ $disk := printf "{node=%q,path=%q}" $labels.node $labels.path }}
            {{- range printf "cluster:disk_used:ratio%s * 100" $disk | query }}It is {{ .Value | printf "%.0f" }}% full.{{ end }}
            {{- range printf "round(min(cluster:disk_left:seconds%s), 60) > 0" $disk | query }}
            At this pace the rest lasts {{ .Value | humanizeDuration }}.{{ end }}
            {{- range printf "sort_desc(cluster_disk_user_bytes%s)" $disk | query }}
            {{ .Labels.user }} has at least {{ .Value | humanize }}B.{{ end }}
          fix: >-
            Delete or move files there, or ask its biggest users to.
            `du -xh --max-depth=2 {{ $labels.path }} | sort -h | tail` finds the biggest directories.
      - alert: DiskOutOfInodes
        expr: >-
          max by (node, path) (cluster_disk_free_inodes / cluster_disk_inodes) < 0.05 unless on (node) cluster:excused
          or count by (node, path) (cluster:unheard{alertname="DiskOutOfInodes"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.node }} has too many files"
          cause: Less than 5% of its inodes are free.
          fix: "`du --inodes -x {{ $labels.path }} | sort -n | tail` finds the directories with the most."

      - alert: MetricsMissing
        expr: >-
          (
            max by (node) (node_time_seconds{job="cluster-setup"})
              - min by (node) (node_textfile_mtime_seconds{job="cluster-setup", file!~".*disk_users.prom"}) > 300
            or (max by (node) (up{job="cluster-setup"}) == 1 unless on (node) cluster_check_failed)
          ) unless on (node) cluster:cause
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is not being checked"
          cause: Its service cluster-setup-collector or cluster-setup-slurm-collector has stopped, or waits for a dead mount or driver.
          fix: Run `cluster-setup verify`, which prints the fix.

# Alerts for a Prometheus that scrapes vrnicd under the job name "vrnic". docs/metrics.md lists them.
groups:
  - name: vrnic
    rules:
      - alert: VrnicDown
        expr: up{job="vrnic"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "vrnicd at {{ $labels.instance }} does not answer"
          description: "It has stopped, or one of its shards is stuck. Its /healthz says which."

      - alert: VrnicPortDown
        expr: vrnic_port_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.device }} is down"
          description: "A command or an injected fault took it down. See `vrnic fault list`."

      - alert: VrnicQpsFailing
        expr: increase(vrnic_device_errors_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A QP of {{ $labels.device }} has failed with {{ $labels.cause }}"
          description: "The dashboard's recent errors explain it."

      - alert: VrnicRetransmitting
        expr: >
          rate(vrnic_device_retransmissions_total[5m])
            > 0.01 * rate(vrnic_device_sent_packets_total[5m])
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} sends over 1% of its packets again"
          description: "Packets are lost on the way, or the peer is short of receives."

      - alert: VrnicReceiverNotReady
        expr: rate(vrnic_device_rnr_naks_sent_total[5m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A program on {{ $labels.device }} keeps running out of receives"
          description: "vrnic_qp_rnr_naks_sent_total names the QP."

      - alert: VrnicDroppingPackets
        expr: rate(vrnic_device_drops_total[5m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} keeps dropping packets, for {{ $labels.cause }}"
          description: "A sender is not told of a drop, and only RC recovers from it."

      - alert: VrnicCqNearlyFull
        expr: vrnic_cq_occupancy > 0.9 * vrnic_cq_depth
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "CQ {{ $labels.cq }} of {{ $labels.device }} is over 90% full"
          description: "Its program is not polling it. If it overruns, all its QPs fail."

      - alert: VrnicSendQueueStuck
        expr: >
          vrnic_qp_occupancy{queue="send"} > 0
            unless on (instance, device_id, qp) rate(vrnic_qp_messages_total{direction="sent"}[2m]) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "QP {{ $labels.qp }} of {{ $labels.device }} has requests that do not complete"
          description: "It is paused, or it retries for ever because its peer posts no receive."

      - alert: VrnicEventsLost
        expr: increase(vrnic_device_lost_events_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A program on {{ $labels.device }} has lost events"
          description: "It does not read its completion channel or its asynchronous events."

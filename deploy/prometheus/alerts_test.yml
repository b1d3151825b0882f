# promtool test rules deploy/prometheus/alerts_test.yml
# Each alert is given series that must raise it and series that must not, and is also checked at a
# time when it must be silent.
rule_files: [alerts.yml]
tests:
  - name: VrnicDown
    interval: 1m
    input_series:
      - series: up{job="vrnic", instance="a"}
        values: 1 1 0x10
      - series: up{job="vrnic", instance="b"}
        values: 1 0 1x10
      - series: up{job="other", instance="c"}
        values: 0x12
    alert_rule_test:
      - {alertname: VrnicDown, eval_time: 2m}
      - alertname: VrnicDown
        eval_time: 3m
        exp_alerts:
          - exp_labels:
              {severity: critical, job: vrnic, instance: a}
            exp_annotations:
              summary: "vrnicd at a does not answer"
              description: "It has stopped, or one of its shards is stuck. Its /healthz says which."

  - name: VrnicPortDown
    interval: 1m
    input_series:
      - series: vrnic_port_up{instance="a", device="mlx5_0", device_id="1", port="1"}
        values: 1x12
      - series: vrnic_port_up{instance="a", device="mlx5_0", device_id="1", port="2"}
        values: 1 1 0x10
    alert_rule_test:
      - {alertname: VrnicPortDown, eval_time: 2m}
      - alertname: VrnicPortDown
        eval_time: 3m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1", port: "2"}
            exp_annotations:
              summary: "Port 2 of mlx5_0 is down"
              description: "A command or an injected fault took it down. See `vrnic fault list`."

  - name: VrnicQpsFailing
    interval: 1m
    input_series:
      - series: vrnic_device_errors_total{instance="a", device="mlx5_0", device_id="1", cause="retry_exceeded"}
        values: 0 0 0 1x10
      - series: vrnic_device_errors_total{instance="a", device="mlx5_0", device_id="1", cause="cq_overrun"}
        values: 4x13
    alert_rule_test:
      - {alertname: VrnicQpsFailing, eval_time: 9m}
      - alertname: VrnicQpsFailing
        eval_time: 3m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1", cause: retry_exceeded}
            exp_annotations:
              summary: "A QP of mlx5_0 has failed with retry_exceeded"
              description: "The dashboard's recent errors explain it."

  - name: VrnicRetransmitting
    interval: 1m
    input_series:
      - series: vrnic_device_sent_packets_total{instance="a", device="mlx5_0", device_id="1"}
        values: 0+1000x12
      - series: vrnic_device_retransmissions_total{instance="a", device="mlx5_0", device_id="1"}
        values: 0+20x12
      - series: vrnic_device_sent_packets_total{instance="a", device="mlx5_1", device_id="2"}
        values: 0+1000x12
      - series: vrnic_device_retransmissions_total{instance="a", device="mlx5_1", device_id="2"}
        values: 0+5x12
    alert_rule_test:
      - {alertname: VrnicRetransmitting, eval_time: 4m}
      - alertname: VrnicRetransmitting
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1"}
            exp_annotations:
              summary: "mlx5_0 sends over 1% of its packets again"
              description: "Packets are lost on the way, or the peer is short of receives."

  - name: VrnicReceiverNotReady
    interval: 1m
    input_series:
      - series: vrnic_device_rnr_naks_sent_total{instance="a", device="mlx5_0", device_id="1"}
        values: 0+6000x12
      - series: vrnic_device_rnr_naks_sent_total{instance="a", device="mlx5_1", device_id="2"}
        values: 0+60x12
    alert_rule_test:
      - {alertname: VrnicReceiverNotReady, eval_time: 4m}
      - alertname: VrnicReceiverNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1"}
            exp_annotations:
              summary: "A program on mlx5_0 keeps running out of receives"
              description: "vrnic_qp_rnr_naks_sent_total names the QP."

  - name: VrnicDroppingPackets
    interval: 1m
    input_series:
      - series: vrnic_device_drops_total{instance="a", device="mlx5_0", device_id="1", cause="no_receive"}
        values: 0+6000x12
      - series: vrnic_device_drops_total{instance="a", device="mlx5_0", device_id="1", cause="unknown_qp"}
        values: 0+60x12
    alert_rule_test:
      - {alertname: VrnicDroppingPackets, eval_time: 4m}
      - alertname: VrnicDroppingPackets
        eval_time: 10m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1", cause: no_receive}
            exp_annotations:
              summary: "mlx5_0 keeps dropping packets, for no_receive"
              description: "A sender is not told of a drop, and only RC recovers from it."

  - name: VrnicCqNearlyFull
    interval: 1m
    input_series:
      - series: vrnic_cq_depth{instance="a", device="mlx5_0", device_id="1", cq="1"}
        values: 255x12
      - series: vrnic_cq_occupancy{instance="a", device="mlx5_0", device_id="1", cq="1"}
        values: 0 0 250x10
      - series: vrnic_cq_depth{instance="a", device="mlx5_0", device_id="1", cq="2"}
        values: 255x12
      - series: vrnic_cq_occupancy{instance="a", device="mlx5_0", device_id="1", cq="2"}
        values: 200x12
    alert_rule_test:
      - {alertname: VrnicCqNearlyFull, eval_time: 2m}
      - alertname: VrnicCqNearlyFull
        eval_time: 3m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1", cq: "1"}
            exp_annotations:
              summary: "CQ 1 of mlx5_0 is over 90% full"
              description: "Its program is not polling it. If it overruns, all its QPs fail."

  - name: VrnicSendQueueStuck
    interval: 1m
    input_series:
      - series: vrnic_qp_occupancy{instance="a", device="mlx5_0", device_id="1", qp="0x200", queue="send"}
        values: 8x12
      - series: vrnic_qp_messages_total{instance="a", device="mlx5_0", device_id="1", qp="0x200", direction="sent"}
        values: 0 50 100x10
      - series: vrnic_qp_occupancy{instance="a", device="mlx5_0", device_id="1", qp="0x201", queue="send"}
        values: 128x12
      - series: vrnic_qp_messages_total{instance="a", device="mlx5_0", device_id="1", qp="0x201", direction="sent"}
        values: 0+50x12
      - series: vrnic_qp_occupancy{instance="a", device="mlx5_0", device_id="1", qp="0x202", queue="receive"}
        values: 500x12
    alert_rule_test:
      - {alertname: VrnicSendQueueStuck, eval_time: 3m}
      - alertname: VrnicSendQueueStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1", qp: "0x200", queue: send}
            exp_annotations:
              summary: "QP 0x200 of mlx5_0 has requests that do not complete"
              description: "It is paused, or it retries for ever because its peer posts no receive."

  - name: VrnicEventsLost
    interval: 1m
    input_series:
      - series: vrnic_device_lost_events_total{instance="a", device="mlx5_0", device_id="1"}
        values: 0 0 0 7x10
      - series: vrnic_device_lost_events_total{instance="a", device="mlx5_1", device_id="2"}
        values: 7x13
    alert_rule_test:
      - {alertname: VrnicEventsLost, eval_time: 9m}
      - alertname: VrnicEventsLost
        eval_time: 3m
        exp_alerts:
          - exp_labels:
              {severity: warning, instance: a, device: mlx5_0, device_id: "1"}
            exp_annotations:
              summary: "A program on mlx5_0 has lost events"
              description: "It does not read its completion channel or its asynchronous events."

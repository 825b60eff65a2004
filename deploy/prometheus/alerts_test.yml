# promtool test rules deploy/prometheus/alerts_test.yml
# In each test one series calls for the alert, and the others come close and must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="dormouse", instance="gone"}', values: 1 0x10 }
      - { series: 'up{job="dormouse", instance="restarted"}', values: 1x3 0 0 1x5 }
      - { series: 'up{job="other", instance="other"}', values: 0x10 }
      - { series: 'dormouse_healthy{instance="full"}', values: 1 0x10 }
      - { series: 'dormouse_healthy{instance="stopping"}', values: 1x4 0 }
    alert_rule_test:
      - alertname: DormouseDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, job: dormouse, instance: gone }
            exp_annotations: { summary: gone does not answer. Messages wait on relays until it is back. }
      - alertname: DormouseCannotWrite
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: critical, instance: full }
            exp_annotations:
              summary: full cannot write its database, so it answers and spends nothing. Run `dormouse health`.

  - interval: 1m
    input_series:
      - { series: 'dormouse_relay_agents{relay="a.example", state="down"}', values: 3x40 }
      - { series: 'dormouse_relay_agents{relay="b.example", state="down"}', values: 3x20 0 3x20 }
      - { series: 'dormouse_relay_agents{relay="c.example", state="listening"}', values: 3x40 }
      - { series: 'dormouse_agent_relays_listening{agent="pip"}', values: 0x40 }
      - { series: 'dormouse_agent_relays_listening{agent="ada"}', values: 1x40 }
      - { series: 'dormouse_agent_running{agent="pip"}', values: 1x30 0x10 }
      - { series: 'dormouse_agent_running{agent="ada"}', values: 1x38 0x2 }
      - { series: 'dormouse_agent_problem{agent="pip", part="wallet"}', values: 1x40 }
      - { series: 'dormouse_agent_problem{agent="ada", part="model"}', values: 1x30 stale }
    alert_rule_test:
      - alertname: DormouseRelayUnusable
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, relay: a.example, state: down }
            exp_annotations: { summary: a.example is down for 3 agents. Run `dormouse doctor`. }
      - alertname: DormouseAgentDeaf
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, agent: pip }
            exp_annotations: { summary: pip is listening on no relay. Run `dormouse doctor pip`. }
      - alertname: DormouseAgentStopped
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical, agent: pip }
            exp_annotations: { summary: pip is not running. Run `dormouse status pip`. }
      - alertname: DormouseAgentProblem
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, agent: pip, part: wallet }
            exp_annotations: { summary: pip has trouble with its wallet. Run `dormouse status pip`. }

  - interval: 1m
    input_series:
      - { series: 'dormouse_agent_state{agent="low", state="low_balance"}', values: 1x20 }
      - { series: 'dormouse_runway_seconds{agent="low"}', values: 90000x20 }
      - { series: 'dormouse_queue_depth{agent="low", queue="inbox"}', values: 4x20 }
      - { series: 'dormouse_agent_state{agent="rich", state="active"}', values: 1x20 }
      - { series: 'dormouse_runway_seconds{agent="rich"}', values: 900000x20 }
      - { series: 'dormouse_agent_state{agent="asleep", state="hibernating"}', values: 1x20 }
      - { series: 'dormouse_runway_seconds{agent="asleep"}', values: 60x20 }
      - { series: 'dormouse_queue_depth{agent="asleep", queue="inbox"}', values: 2x20 }
      - { series: 'dormouse_agent_state{agent="forgotten", state="dormant"}', values: 1x20 }
      - { series: 'dormouse_queue_depth{agent="forgotten", queue="inbox"}', values: 0x20 }
      - { series: 'dormouse_spent_today_sats{agent="rich"}', values: 0+950x20 }
      - { series: 'dormouse_daily_limit_sats{agent="rich"}', values: 20000x20 }
      - { series: 'dormouse_spent_today_sats{agent="forgotten"}', values: 0x20 }
      - { series: 'dormouse_daily_limit_sats{agent="forgotten"}', values: 0x20 }
    alert_rule_test:
      - alertname: DormouseRunwayShort
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, agent: low }
            exp_annotations: { summary: low has funds for 1d 1h 0m 0s. }
      - alertname: DormouseAsleepWithMessages
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, agent: asleep, queue: inbox }
            exp_annotations: { summary: "asleep is out of funds, and 2 messages wait." }
      - { alertname: DormouseDailyLimitNear, eval_time: 18m, exp_alerts: [] }
      - alertname: DormouseDailyLimitNear
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, agent: rich }
            exp_annotations: { summary: "rich has spent 19000 sats today, over 90% of its limit." }

  - interval: 1m
    input_series:
      - { series: 'dormouse_queue_depth{agent="pip", queue="outbox"}', values: 1x70 }
      - { series: 'dormouse_queue_depth{agent="busy", queue="outbox"}', values: 9x35 0 9x35 }
      - { series: 'dormouse_queue_depth{agent="pip", queue="parked"}', values: 0x69 2 }
      - { series: 'dormouse_queue_depth{agent="busy", queue="parked"}', values: 0x70 }
      - { series: 'dormouse_queue_depth{agent="pip", queue="payments"}', values: 1x70 }
      - { series: 'dormouse_queue_depth{agent="busy", queue="payments"}', values: 0x60 1x10 }
      - { series: 'dormouse_snapshot_pending{agent="pip"}', values: 1x70 }
      - { series: 'dormouse_snapshot_pending{agent="busy"}', values: 1x50 0 1x20 }
    alert_rule_test:
      - alertname: DormouseOutboxStuck
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, agent: pip, queue: outbox }
            exp_annotations: { summary: pip has had events to send for an hour. Run `dormouse status pip`. }
      - alertname: DormouseMessagesParked
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, agent: pip, queue: parked }
            exp_annotations: { summary: pip has parked 2 messages. Run `dormouse retry pip`. }
      - alertname: DormousePaymentUnresolved
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: warning, agent: pip, queue: payments }
            exp_annotations: { summary: pip has had a payment open for an hour. Run `dormouse status pip`. }
      - alertname: DormouseSnapshotNotSaved
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: critical, agent: pip }
            exp_annotations: { summary: No relay has the latest state of pip. Run `dormouse doctor pip`. }

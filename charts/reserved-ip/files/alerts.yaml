# A Prometheus rule file. Each rule drops the labels of the Pod, so that a change of leader does not restart its wait.
groups:
  - name: reserved-ip
    rules:
      - alert: ReservedIPAddressLost
        expr: max by (namespace, name) (reservedip_condition{type="Ready", reason="AddressLost"})
        labels:
          severity: critical
        annotations:
          summary: The address of ReservedIP {{ $labels.namespace }}/{{ $labels.name }} is gone or has changed.
          description: 'Nothing is recreated by itself. Run: reserved-ip doctor -n {{ $labels.namespace }} reservedip/{{ $labels.name }}'

      # On a standby cluster Services wait by design, and a new grant may take Azure an hour.
      - alert: ReservedIPServicePending
        expr: max by (namespace, name) (reservedip_service_pending{reason!~"HeldByAnotherCluster|GrantPropagating"})
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Service {{ $labels.namespace }}/{{ $labels.name }} has gone 15 minutes without its reserved address.
          description: 'Run: reserved-ip doctor -n {{ $labels.namespace }} service/{{ $labels.name }}'

      - alert: ReservedIPServiceStuck
        expr: max by (namespace, name) (reservedip_service_pending{reason!="HeldByAnotherCluster"})
        for: 1h
        labels:
          severity: critical
        annotations:
          summary: Service {{ $labels.namespace }}/{{ $labels.name }} has gone an hour without its reserved address.
          description: 'Run: reserved-ip doctor -n {{ $labels.namespace }} service/{{ $labels.name }}'

      - alert: ReservedIPStalled
        expr: max by (namespace, name, reason) (reservedip_condition{type="Stalled", status="True", reason!="AddressLost"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: ReservedIP {{ $labels.namespace }}/{{ $labels.name }} needs a person ({{ $labels.reason }}).
          description: 'Run: reserved-ip doctor -n {{ $labels.namespace }} reservedip/{{ $labels.name }}'

      - alert: ReservedIPUnprotected
        expr: max by (namespace, name) (reservedip_condition{type="Protected", status="False"})
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The address of ReservedIP {{ $labels.namespace }}/{{ $labels.name }} has no delete lock.
          description: 'Its Protected condition says why: kubectl describe -n {{ $labels.namespace }} reservedip/{{ $labels.name }}'

      # A rebuild that is under way leaves them behind for a while.
      - alert: ReservedIPAddressLeftBehind
        expr: max by (name, address, owner) (reservedip_left_behind_address)
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The cluster of {{ $labels.address }} is gone, and no ReservedIP here claims it. It belongs to {{ $labels.owner }}.
          description: 'To get it back, commit and apply what this prints: reserved-ip export --from-azure'

      - alert: ReservedIPDuplicateOwner
        expr: max by (owner) (reservedip_duplicate_address)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: More than one address belongs to {{ $labels.owner }}, so a rebuild may give the wrong one.
          description: 'Import all but one under another name. To see them, run: reserved-ip list'

      # Only the leader reports on objects, so without one the alerts above fall silent.
      - alert: ReservedIPOperatorAbsent
        expr: absent(leader_election_master_status{name="reserved-ip"} == 1)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No replica of reserved-ip leads, or none is scraped.
          description: 'Bound Services keep serving, but no new claim is bound and no address is watched. Run: reserved-ip doctor'

      - alert: ReservedIPCertificateExpiring
        expr: min(reservedip_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 14 * 86400
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The certificate of the reserved-ip webhook has under 14 days left, and should have been renewed.
          description: Once it expires, no claiming Service can be created. The operator's log says why renewal fails.

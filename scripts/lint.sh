#!/usr/bin/env bash
# Every check that needs no cluster. Run it as `npm run lint`, which brings the tools.
set -euo pipefail
export PATH="node_modules/.bin:$PATH"

prettier --check .
eslint .
tsc
node scripts/check-tests.js
node scripts/generate.ts --check
actionlint .github/workflows/*.yaml examples/pull-request-check/plan.yaml
helm lint --strict charts/reserved-ip \
  --set image.repository=example.com/reserved-ip \
  --set azure.clientID=00000000-0000-0000-0000-000000000000 \
  --set environment=production \
  --set classes.default.resourceGroup=my-ips \
  --set serviceMonitor.enabled=true,prometheusRule.enabled=true,networkPolicy.enabled=true
helm lint --strict charts/reserved-ip \
  --set image.repository=example.com/reserved-ip \
  --set provider=metallb \
  --set 'classes.default.addresses={192.0.2.0/24}'

# Copy this to .github/workflows/ in a repository that is laid out like examples/gitops/flux.
# docs/tasks/pull-requests.md lists the variables and the rights.
name: Addresses

on: pull_request

permissions:
  contents: read
  id-token: write

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    env:
      AZURE_SUBSCRIPTION_ID: ${{ vars.AZURE_SUBSCRIPTION_ID }}
      # Leave this variable unset to plan with no cluster.
      AKS_CLUSTER: ${{ vars.AKS_CLUSTER }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: fluxcd/flux2/action@v2.8.8
      - name: Install reserved-ip
        run: npm install --global "$PACKAGE"
        env:
          PACKAGE: ${{ vars.RESERVED_IP_PACKAGE }}

      - name: Render
        run: |
          flux build kustomization flux-system --dry-run --recursive \
            --path clusters/production \
            --kustomization-file clusters/production/flux-system/gotk-sync.yaml \
            --local-sources GitRepository/flux-system/flux-system=. > "$RUNNER_TEMP/rendered.yaml"

      - uses: azure/login@v2
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          subscription-id: ${{ vars.AZURE_SUBSCRIPTION_ID }}
      - name: Open the cluster
        if: env.AKS_CLUSTER != ''
        run: |
          sudo az aks install-cli
          az aks get-credentials --resource-group "$AKS_GROUP" --name "$AKS_CLUSTER"
          kubelogin convert-kubeconfig --login azurecli
        env:
          AKS_GROUP: ${{ vars.AKS_GROUP }}

      # The chart's values are taken from its HelmRelease, which is among what was rendered.
      - name: Plan
        run: |
          reserved-ip plan -f "$RUNNER_TEMP/rendered.yaml" --values "$RUNNER_TEMP/rendered.yaml" \
            ${AKS_CLUSTER:+--context "$AKS_CLUSTER"}

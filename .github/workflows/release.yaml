# The tag vVERSION publishes and signs ghcr.io/OWNER/REPOSITORY and oci://ghcr.io/OWNER/REPOSITORY/charts/reserved-ip.
# The package and its SBOM become files of the GitHub release. With the secret NPM_TOKEN, the package also goes to npm.
name: Release

on:
  push:
    tags: ['v*']

permissions: {}

defaults:
  run:
    shell: bash # with pipefail

jobs:
  ci:
    uses: ./.github/workflows/ci.yaml
    permissions:
      contents: read

  publish:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
      packages: write
      id-token: write # for the signatures, and npm's provenance
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: sigstore/cosign-installer@6f9f17788090df1f26f669e9d70d6ae9567deba6 # v4.1.2
      - name: Check the tag against the package's version
        run: |
          version=$(jq --raw-output .version package.json)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json has the version $version."
            exit 1
          fi
          echo "VERSION=$version" >> "$GITHUB_ENV"
          echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Pack the chart and the package, with that image as their default
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' charts/reserved-ip/values.yaml
          helm package charts/reserved-ip --destination "$RUNNER_TEMP/chart"
          npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          npm pack --pack-destination "$RUNNER_TEMP"
          echo "PACKAGE=$RUNNER_TEMP/reserved-ip-$VERSION.tgz" >> "$GITHUB_ENV"
          echo "SBOM=dist/sbom.cdx.json" >> "$GITHUB_ENV"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      # The package stands in for the Dockerfile's first stage. So both have one bundle, and no platform is emulated.
      - name: Push and sign the image
        run: |
          mkdir -p "$RUNNER_TEMP/build/source"
          tar --extract --file "$PACKAGE" --directory "$RUNNER_TEMP/build/source" --strip-components 1
          docker buildx create --use
          docker buildx build --push --platform linux/amd64,linux/arm64 --provenance mode=max --sbom=true \
            --build-context "build=$RUNNER_TEMP/build" --metadata-file "$RUNNER_TEMP/image.json" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --tag "$IMAGE:$VERSION" .
          digest=$(jq --raw-output --exit-status '."containerimage.digest"' "$RUNNER_TEMP/image.json")
          cosign sign --yes --recursive "$IMAGE@$digest"
          cosign attest --yes --type cyclonedx --predicate "$SBOM" "$IMAGE@$digest"
      - name: Push and sign the chart
        run: |
          helm push "$RUNNER_TEMP/chart/reserved-ip-$VERSION.tgz" "oci://$IMAGE/charts" 2>&1 | tee "$RUNNER_TEMP/pushed"
          digest=$(grep --only-matching --max-count 1 'sha256:[0-9a-f]*' "$RUNNER_TEMP/pushed")
          cosign sign --yes "$IMAGE/charts/reserved-ip@$digest"
      - name: Attach the package and its SBOM to the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" "$PACKAGE" "$SBOM" --verify-tag --notes "CHANGELOG.md has the changes and the upgrade steps."
      - name: Publish the package to npm
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          if [ -z "$NPM_TOKEN" ]; then
            echo "::notice::The secret NPM_TOKEN is not set, so the package is only on the GitHub release."
            exit
          fi
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          npm publish "$PACKAGE" --provenance --access public

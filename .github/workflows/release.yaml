# A tag vX.Y.Z publishes the image, the chart, the OLM bundle and the binaries. The repository needs the variable
# REGISTRY (host and folder), and the secrets REGISTRY_USER and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  binaries:
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, name: linux-amd64}
          - {runner: ubuntu-24.04-arm, name: linux-arm64}
          - {runner: macos-15, name: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable
      - run: deploy/package binary out "${{ matrix.name }}"
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.name }}", path: out/*.tar.gz}

  publish:
    needs: [test, binaries]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      - uses: actions/download-artifact@v4
        with: {path: out, merge-multiple: true}
      - name: Compare the tag with the chart's version
        run: grep -qx "appVersion:.${GITHUB_REF_NAME#v}" deploy/chart/Chart.yaml
      - name: Log in
        env:
          LOGIN: ${{ secrets.REGISTRY_USER }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$LOGIN" --password-stdin <<<"$PASSWORD"
      - name: Push the image, the bundle and the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          docker build --push --file deploy/Dockerfile --tag "$REGISTRY/varnish-operator:$version" .
          deploy/olm/bundle bundle "$REGISTRY/varnish-operator:$version"
          docker build --push --tag "$REGISTRY/varnish-operator-bundle:$version" bundle
          deploy/package chart out "$REGISTRY"
          helm push "out/varnish-operator-$version.tgz" "oci://$REGISTRY/charts"
      - name: Make the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cd out
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --notes-file ../CHANGELOG.md -- *

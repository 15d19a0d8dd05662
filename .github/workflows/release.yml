# A tag such as v0.2.0 publishes archives, wheels and the image. A manual run builds them all and publishes nothing.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: The tag is the version in Cargo.toml
        if: github.event_name == 'push'
        run: grep --fixed-strings --line-regexp "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  program:
    needs: version
    strategy:
      matrix:
        include:
          - { platform: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { platform: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { platform: x86_64-apple-darwin, runner: macos-15-intel }
          - { platform: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.platform }}
          manylinux: "2_28"
          rust-toolchain: "1.95.0"
          args: --release --features kube --out wheels
      # The archive holds the wheel's program, which on Linux was linked against an old glibc.
      - name: Install the wheel, try it and pack it
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index wheels/*.whl
          program=$RUNNER_TEMP/venv/bin/benchrun
          (cd "$RUNNER_TEMP" && "$program" init starter && "$program" starter --tag smoke)
          deploy/archive "$program" "$PLATFORM" dist
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  image:
    needs: version
    strategy:
      matrix:
        include:
          - { architecture: amd64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - run: |
          docker build --file deploy/Dockerfile --tag "benchrun:$ARCHITECTURE" .
          docker run --rm "benchrun:$ARCHITECTURE" --version
          docker save --output "$ARCHITECTURE.tar" "benchrun:$ARCHITECTURE"
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: ${{ matrix.architecture }}.tar

  publish:
    if: github.event_name == 'push'
    needs: [program, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for architecture in amd64 arm64; do
            docker load --input "$architecture.tar"
            docker tag "benchrun:$architecture" "$image-$architecture"
            docker push "$image-$architecture"
          done
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Create the release
        run: |
          gh release create "$GITHUB_REF_NAME" benchrun-* --repo "$GITHUB_REPOSITORY" --verify-tag \
            --notes "The changes and upgrade steps are in $GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/CHANGELOG.md"

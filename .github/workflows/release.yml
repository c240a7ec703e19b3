name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  FIRN_RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases

jobs:
  test:
    uses: ./.github/workflows/ci.yml

  # Fetched once, so that every program of a release has the same prices.
  prices:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - run: deno task prices
      - uses: actions/upload-artifact@v7
        with:
          name: prices
          path: src/store/azure/price_table.json
          if-no-files-found: error

  compile:
    needs: prices
    strategy:
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu, ending: "" }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu, ending: "" }
          - { os: macos-15-intel, target: x86_64-apple-darwin, ending: "" }
          - { os: macos-15, target: aarch64-apple-darwin, ending: "" }
          - { os: windows-2025, target: x86_64-pc-windows-msvc, ending: .exe }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    defaults:
      run:
        shell: bash
    env:
      TARGET: ${{ matrix.target }}
      FIRN_TEST_BINARY: dist/firn-${{ matrix.target }}${{ matrix.ending }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - uses: actions/download-artifact@v8
        with:
          name: prices
          path: src/retrieval
      - run: deno task compile "$TARGET"
      - name: The binary has the tag's version
        run: test "v$("$FIRN_TEST_BINARY" --version)" = "$GITHUB_REF_NAME"
      - name: The binary archives and restores
        run: deno test -A --no-check tests/release/round_trip_test.ts
      - uses: actions/upload-artifact@v7
        with:
          name: firn-${{ matrix.target }}
          path: ${{ env.FIRN_TEST_BINARY }}
          if-no-files-found: error

  publish:
    needs: [test, compile]
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - uses: actions/download-artifact@v8
        with:
          path: dist
          pattern: firn-*
          merge-multiple: true
      - uses: actions/download-artifact@v8
        with:
          name: prices
          path: src/retrieval
      - run: deno task bundle
      - run: deno task release dist
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--verify-tag --generate-notes)
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags+=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*

name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      matrix:
        # The oldest Ubuntu, because brokerd needs a glibc at least as new as its builder's.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      PACKAGE_MAINTAINER: ${{ vars.PACKAGE_MAINTAINER }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: packaging/build
      - name: Check that the tag names this version
        run: test "$(target/dist/bin/brokerctl --version)" = "brokerctl ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist/oauth-broker*

  draft:
    needs: [test, build]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Fill in the Homebrew formula
        run: |
          repository=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          name=oauth-broker-${GITHUB_REF_NAME#v}
          git archive --prefix="$name/" --output="dist/$name.tar.gz" HEAD
          sed -e 1d -e "s|@REPOSITORY@|$repository|" \
            -e "s|@SOURCE_URL@|$repository/releases/download/$GITHUB_REF_NAME/$name.tar.gz|" \
            -e "s|@SOURCE_SHA256@|$(sha256sum "dist/$name.tar.gz" | cut -d' ' -f1)|" \
            packaging/homebrew/oauth-broker.rb >dist/oauth-broker.rb
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum oauth-broker* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --generate-notes ./*

version: "2"

run:
  build-tags:
    - dist

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - revive
    - unconvert
    - unparam
  settings:
    gocritic:
      disabled-checks:
        # It trips on the code that cgo generates; staticcheck covers the same ground.
        - dupSubExpr
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

version: "2"

linters:
  default: standard
  enable: [errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
  exclusions:
    rules:
      # A deferred clean-up has nobody to report to. Where a close decides
      # whether data is safe, it is not deferred.
      - linters: [errcheck]
        source: '^\s*defer .*(Close|Remove|RemoveAll)\('
      # The one-line methods that satisfy events.Data explain themselves.
      - linters: [revive]
        path: events/
        source: '\) Type\(\) string'

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, exhaustive, gocritic, intrange, lll, misspell, modernize, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars, wastedassign]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [comments, std-error-handling]
formatters:
  enable: [gofmt, goimports]

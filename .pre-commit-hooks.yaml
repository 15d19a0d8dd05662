# Both run the `benchrun` on PATH, so that a first commit does not wait for a compiler.
- id: benchrun-fmt
  name: benchrun fmt
  description: Lays out scenario files in the standard way
  language: system
  entry: benchrun fmt
  files: \.bench$

- id: benchrun-check
  name: benchrun check
  description: Compiles a library of scenarios, and sends nothing
  language: system
  entry: benchrun check
  # A change to one file can break another that imports it, so the whole folder is checked.
  args: [scenarios]
  pass_filenames: false
  files: (\.bench|(^|/)benchrun\.toml)$

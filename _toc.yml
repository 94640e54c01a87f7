format: jb-book
root: book/index
parts:
  - caption: Chapters
    numbered: 1
    chapters:
      - glob: book/[0-9][0-9]-*
  - caption: Reference
    chapters:
      - file: book/reference/api
      - file: book/reference/formulas
      - file: book/reference/inputs
      - file: book/reference/notation
      - file: book/reference/datasets
      - file: book/reference/priors
      - file: book/reference/sampler
      - file: book/reference/speed
      - file: book/reference/validation
      - file: book/reference/coming-from-r
      - file: book/reference/saving
      - file: book/reference/limits
      - file: book/reference/teaching
      - file: book/reference/bibliography

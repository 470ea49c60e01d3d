- id: rldoctor
  name: rldoctor
  description: Vet requirements, project, lock, conda, Docker and compose files.
  entry: rldoctor check --offline
  language: python
  files: |
    (?x)(^|/)(
      requirements([._-][^/]*)?\.txt | requirements/[^/]+\.txt
      | pyproject\.toml | pixi\.toml | Pipfile(\.lock)? | pylock(\.[^/.]+)?\.toml | (uv|poetry|pdm)\.lock
      | environment\.ya?ml | (docker-)?compose(\.[^/]+)?\.ya?ml
      | ([^/]+\.)?(Docker|Container)file | (Docker|Container)file[._-][^/.]+(\.\d+)*
    )$
    | ^setup\.(py|cfg)$
  exclude: \.(py[ic]|md|rst|j2|jinja|in|template|tmpl|dockerignore)$|file[._-][^/]*py$

data: [plantdoc.yaml, leafminer.yaml]

# For a machine with no GPU: add `-f serve_config/compose.cpu.yaml` after the main file.
services:
  cropglass:
    build:
      args:
        DEVICE: cpu
    deploy: !reset null

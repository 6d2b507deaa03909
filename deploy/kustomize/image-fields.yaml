# Cache pods copy their agent from the image that CONTAINER_IMAGE names, so `images` must reach that too.
images:
  - {kind: Deployment, path: "spec/template/spec/containers[]/env[]/value"}

# kubectl apply -k serve_config/kubernetes, once the `cropglass-keys` secret exists. See docs/guides/operate.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - server.yaml
  - volume-owner.yaml
  - scaling.yaml
  - redis.yaml
images:
  - name: cropglass
    newName: registry.example.com/cropglass # where you pushed the image
    newTag: 0.4.2

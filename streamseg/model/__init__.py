"""Model directories: their manifests and migrations, loading, and the bundled weights."""

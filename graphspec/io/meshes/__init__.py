"""The formats of meshes. Each module has `read`, from bytes to polygons, and `write`."""

"""Decision boundaries, level sets and their meshes."""

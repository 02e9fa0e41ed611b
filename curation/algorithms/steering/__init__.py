"""Choose other images for identities whose chosen images are too near a centre."""

"""Model providers behind one protocol, and the scripted model."""

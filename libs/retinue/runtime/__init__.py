"""What every server needs: settings, tokens, gRPC, the database and Temporal."""

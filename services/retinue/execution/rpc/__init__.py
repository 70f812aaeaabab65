"""The handlers of ExecutionService and WorkspaceService."""
